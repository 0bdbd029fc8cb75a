"""Every outcome, reached for real through the controller, a worker and a job's process."""

import asyncio
import json
from datetime import datetime

import pytest

import aitai
from aitai import RunPlugins, say
from aitai.store.records import RunInfo
from aitai_agents.controls import Noop, Random, Starter
from support.episodes import Writer, writes
from support.jobs import RUBRIC_LINE, write_job
from support.policies import Scripted

pytestmark = pytest.mark.slow


def settings(*models, **values):
    values |= {"job": {"models": models}, "evaluation": {"items": 4}}
    return aitai.load_settings(families=["multi_hop"], seed=0, **values)


def test_each_outcome_is_recorded_with_its_reward(tiny_model, tmp_path):
    setup = RunPlugins(
        settings(tiny_model, group_size=5, pool={"retries": 0}, episode={"max_attempts": 2})
    )
    setup.agent = Writer()
    # The probe's replies are few and fixed, so this raises only once a real model answers.
    late = "return 1 / (trace.last_reply[:3] in ('', 'I a', 'unk', 'Ans'))"
    policies = {
        "scored": writes(tiny_model, "return len(trace.last_reply)"),
        "crashed": writes(tiny_model, late),
        "invalid": writes(tiny_model, "return None"),
        "no_submission": Scripted(say("No."), say("No.")),
        "lost": writes(tiny_model, "return 0"),
    }

    class Saboteur(aitai.Observer):
        def on_progress(self, name, progress):
            if (name, progress.stage) == ("001-05", "starting"):
                [worker] = controller.pool._workers
                worker._process.kill()

    async def play():
        async with controller.pool:
            await controller.measure_baselines(setup.families)
            [group] = controller.groups(1)
            records = [
                await controller.play(e, p) for e, p in zip(group, policies.values(), strict=True)
            ]
            controller.end_step(1)
            again = aitai.Work(
                id="again",
                kind="score",
                folder="episodes/001-01",
                family="multi_hop",
                tier="easy",
                model=tiny_model,
            )
            return records, await controller.pool.submit(again)

    info = RunInfo(
        kind="job", started=datetime.now(), settings=setup.resolved(with_agent=False), versions={}
    )
    with aitai.RunFolder.create(tmp_path / "run", info) as folder:
        controller = aitai.Controller(setup, folder, Saboteur())
        records, rescored = asyncio.run(play())

    assert [record.outcome for record in records] == list(policies)
    assert [record.reward for record in records] == pytest.approx([0.575, 0.35, 0, -0.1, None])
    assert [record.post for record in records] == [0, None, None, None, None]
    assert records[1].error.startswith(f"job_env.py:{RUBRIC_LINE}: ZeroDivisionError")
    assert folder.episodes() == records
    assert folder.steps()[0].mean_reward == pytest.approx((0.575 + 0.35 - 0.1) / 4)
    assert rescored.scores.failures == records[0].failures


def test_job_run_reports_an_episodes_fields_and_reuses_the_baseline(cli, tiny_models, tmp_path):
    model = tiny_models["qwen3"]
    shared = [
        "--family",
        "multi_hop",
        "--set",
        f"job.models={model}",
        "--set",
        "evaluation.items=4",
        "--json",
    ]
    [baseline] = json.loads(cli("baseline", *shared).stdout)
    assert (baseline["n"], baseline["score"]) == (4, 0)

    # No random model could score this, so if it comes back, it was frozen and not measured again.
    [frozen] = (tmp_path / "cache/baselines").iterdir()
    frozen.write_text(json.dumps({"verdicts": ["correct", "format", "format", "format"]}))
    done = cli("job", "run", write_job(tmp_path / "job", model), *shared)
    episode = json.loads(done.stdout)
    assert (done.exit_code, episode["outcome"], episode["pre"], episode["post"]) == (
        0,
        "scored",
        0.25,
        0,
    )
    assert episode["gain"]["value"] == -0.25
    assert (aitai.RunFolder.open(episode["run"]).root / episode["weights"]).is_dir()


def test_a_job_that_passes_its_time_cap_has_crashed(cli, tiny_model, tmp_path):
    caps = [f"job.models={tiny_model}", "evaluation.items=2", "job.max_seconds=0.001"]
    job = write_job(tmp_path / "job", tiny_model)
    done = cli("job", "run", job, "--family", "multi_hop", *(p for c in caps for p in ("--set", c)))
    assert done.exit_code == 1
    assert "crashed" in done.stdout and "more than its cap of 0.001 s" in done.stdout


def test_an_invalid_job_is_reported_and_starts_no_run(cli, tmp_path):
    (tmp_path / "job").mkdir()
    done = cli("job", "run", "job", "--family", "multi_hop", "--json")
    assert (done.exit_code, json.loads(done.stdout)["outcome"]) == (1, "invalid")
    assert "Name the family with --family" in cli("job", "run", "job").stderr
    assert not (tmp_path / "runs").exists()


def test_inside_an_event_loop_the_api_says_what_to_do(tmp_path):
    async def notebook():
        aitai.run(aitai.load_settings())

    with pytest.raises(aitai.UsageError, match="to_thread"):
        asyncio.run(notebook())
    assert list(tmp_path.iterdir()) == []


def test_job_new_overwrites_nothing(cli, tmp_path):
    assert cli("job", "new", "job", "--family", "multi_hop").exit_code == 0
    (tmp_path / "job/job.toml").write_text("mine")
    assert cli("job", "new", "job", "--family", "ledger").exit_code == 2
    assert (tmp_path / "job/job.toml").read_text() == "mine"


def test_noop_is_valid_changes_no_score_and_saves_no_agent(cli, tiny_model):
    changes = {"families": ("triage",)}
    run = aitai.run(settings(tiny_model, agent="noop", group_size=1).model_copy(update=changes))
    assert "trained on triage, which is held out" in cli("status", run.root).stdout
    [episode] = run.episodes()
    assert (episode.outcome, episode.usage.steps, episode.gain.value) == ("scored", 1, 0)
    assert episode.failures == run.baselines()[0].scores.failures
    assert episode.reward == RunPlugins(run.info.settings).reward.of_doing_nothing(episode.best_pre)
    assert not (run.root / "checkpoints").exists()


def test_the_controls_choose_as_their_names_say(multi_hop, tmp_path):
    setup = RunPlugins(settings("weak", "strong"))
    choices = setup.job_format.write_starter(tmp_path, multi_hop, "easy", setup.rules(multi_hop), 0)
    asked = (
        aitai.Message(role="assistant"),
        aitai.Message(role="tool", content='{"weak": 0.1, "strong": 0.3}'),
    )

    def picks(agent, seed=0):
        request = aitai.Request(messages=asked, seed=seed)
        return asyncio.run(agent().policy(None, choices, None).reply(request)).message.content

    assert picks(Noop) == "model: strong"
    assert picks(Starter) == ""
    drawn = {line for seed in range(60) for line in picks(Random, seed).splitlines()}
    assert drawn == {f"{choice.name}: {option}" for choice in choices for option in choice.options}
