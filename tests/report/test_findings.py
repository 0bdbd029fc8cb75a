"""The learning curve, the options' worth and the arms, on runs whose truth is known."""

import json
import random
from datetime import UTC, datetime
from statistics import fmean
from types import SimpleNamespace

import pytest
from scipy import stats

import aitai
from aitai.store.records import EvaluationNote, RunInfo
from aitai_report import findings
from aitai_report.worth import worth

FAMILIES = ["ledger", "dispatch", "multi_hop"]
WORTH = {"model": {"small": 0.0, "large": 0.2}, "lr": {"low": 0.0, "mid": 0.05, "high": -0.1}}


def stored(root, records, done=0, **values):
    settings = aitai.RunPlugins(aitai.load_settings(**{"seed": 1, "families": FAMILIES} | values))
    info = RunInfo(
        started=datetime.now(UTC), settings=settings.resolved(with_agent=True), versions={}
    )
    run = aitai.RunFolder(root)
    aitai.write_json(run.root / "run.json", info)
    lines = "".join(record.model_dump_json() + "\n" for record in records)
    (run.root / "episodes.jsonl").write_text(lines)
    for step in range(1, done + 1):
        run.add_step(aitai.StepRecord(step=step, mean_reward=None))
    return run


def episode(step, number, reward, **fields):
    fields = {"family": FAMILIES[step % 3], "seed": number, "outcome": "scored"} | fields
    name = f"{step:03d}-{number:02d}"
    return aitai.EpisodeRecord(id=name, step=step, attempts=1, reward=reward, **fields)


def chooser(rng, steps, noise):
    """Later steps are harder, and favour the large model: a plain mean would hide its worth."""
    for step in range(1, steps + 1):
        for number in range(4):
            model = "large" if rng.random() < 0.3 + 0.6 * step / steps else "small"
            choices = {"model": model, "lr": rng.choice(list(WORTH["lr"]))}
            reward = sum(WORTH[name][option] for name, option in choices.items()) - step / steps
            spread = noise * (2 if model == "small" else 1)
            yield episode(step, number, reward + rng.gauss(0, spread), choices=choices)


def truth(each):
    return WORTH[each.choice][each.option] - WORTH[each.choice][each.reference]


def test_options_are_compared_within_groups_and_the_best_set_is_not_the_luckiest():
    records = list(chooser(random.Random(0), 30, noise=0))
    found = findings(stored("exact", records).root)
    assert len(found.options) == 5
    assert [each.effect.value for each in found.options] == pytest.approx(
        [truth(each) for each in found.options]
    )
    lucky = episode(30, 9, 0.25, choices={"model": "small", "lr": "high"})
    assert lucky.reward == max(record.reward for record in (*records, lucky))
    best = findings(stored("lucky", [*records, lucky]).root).best_choices
    assert best == {"model": "large", "lr": "mid"}


def test_the_interval_of_an_effect_covers_it_95_times_in_100():
    rng, covered = random.Random(1), []
    for _ in range(400):
        played = [
            SimpleNamespace(record=record, step=record.step, reward=True)
            for record in chooser(rng, 30, noise=0.05)
        ]
        effects = [each for each in worth(played) if each.option != each.reference]
        covered += [each.effect.low < truth(each) < each.effect.high for each in effects]
    assert 0.925 < fmean(covered) < 0.975


def test_an_option_that_never_differed_within_a_group_gets_no_estimate():
    records = [
        episode(step, n, 0.1 * n + step, choices={"model": "ab"[step > 4], "lr": "xy"[n % 2]})
        for step in range(1, 7)
        for n in range(4)
    ]
    found = findings(stored("run", records).root)
    effects = {each.option: each.effect for each in found.options}
    assert effects["b"] is None and effects["y"].value == pytest.approx(0.1)
    assert found.best_choices == {"model": "a", "lr": "y"}
    assert findings(stored("short", records[:2]).root).best_choices is None


def test_a_round_has_every_family_and_an_unfinished_one_is_left_out():
    level = {"ledger": 0.9, "dispatch": 0.1, "multi_hop": 0.5}
    records = [
        episode(step, n, level[FAMILIES[step % 3]] + 0.1 * (step > 3) + 0.01 * n)
        for step in range(1, 9)
        for n in range(3)
    ]
    first, second = findings(stored("run", records, done=8, groups=1).root).rounds
    assert (first.first_step, first.last_step, second.last_step, second.episodes) == (1, 3, 6, 9)
    assert first.over_first is None and first.reward.value == pytest.approx(0.51)
    # The families differ by far more than this, and that is no noise.
    assert 0.08 < second.over_first.low < 0.1 < second.over_first.high < 0.12


def test_an_arms_intervals_count_partly_right_answers():
    """No answer is wholly right, and the episodes are alike, so only graded items give a width."""
    before, after = [0.1, 0.2, 0.3, 0.2, 0.2], [0.2, 0.4, 0.6, 0.8, 0.5]
    scores = [aitai.Scores(verdicts=["wrong_answer"] * 5, values=each) for each in (before, after)]
    about = {"family": "triage", "agent": "starter", "evaluation": True, "n": 5}
    records = [episode(0, seed, 0.7, post=0.5, best_pre=0.2, **about) for seed in range(2)]
    run = stored("run", records, agent="starter")
    model = aitai.ModelInfo(name="m", revision="1", parameters=1)
    known = {"family": "triage", "tier": "easy", "model": model, "scorer": "", "key": ""}
    run.add_baseline(aitai.Baseline(**known, scores=scores[0]))
    for record in records:
        result = aitai.Result(status="scored", scores=scores[1])
        aitai.write_json(run.episode_folder(record.id) / "result.json", result)
    [arm] = findings(run.root).arms
    assert arm.score[1:] == pytest.approx(stats.ttest_1samp(after, 0).confidence_interval())
    assert arm.uplift[1:] == pytest.approx(stats.ttest_rel(after, before).confidence_interval())
    assert arm.reward.low < 0.6


def test_the_last_checkpoint_is_set_against_each_arm_and_settings_keep_arms_apart():
    run = stored("run", [], done=2)

    def evaluate(name, agent, step, mean, seeds=range(4), **values):
        about = {"family": "triage", "agent": agent, "evaluation": True}
        records = [episode(step, seed, mean + 0.01 * (seed % 2), **about) for seed in seeds]
        stored(run.root / name, records, agent=agent, **values)
        run.add_evaluation(
            EvaluationNote(folder=name, agent=agent, families=["triage"], split="eval")
        )

    evaluate("a", "guided", 2, 0.8)
    evaluate("b", "guided", 0, 0.6)
    evaluate("c", "fixed", 0, 0.9, agents={"fixed": {"choices": {"lr": 8e-4}}})
    evaluate("d", "fixed", 0, 0.5, agents={"fixed": {"choices": {"lr": 2e-4}}})
    evaluate("e", "random", 0, 0.1)
    evaluate("f", "random", 0, 0.7, seeds=range(6))
    arms = {(arm.agent, arm.checkpoint): arm for arm in findings(run.root).arms}
    assert arms.pop(("guided", 2)).lead_of_last is None
    assert {key: arm.lead_of_last.value for key, arm in arms.items()} == pytest.approx(
        {("guided", 0): 0.2, ("fixed (1)", None): -0.1, ("fixed (2)", None): 0.3}
        | {("random", None): 0.1}
    )
    assert arms["random", None].episodes == 6
    assert json.loads(findings(run.root).model_dump_json())["arms"]
