"""Run folders with made-up results, in which an agent slowly gets better."""

import json
import math
import random
from datetime import UTC, datetime

import aitai
from aitai.store.records import RunInfo

HOSTILE = '</script><img src=x onerror="window.hacked=1"><a href="http://127.0.0.1:9">\x1b[31m'
FAMILIES = {"ledger": 0.25, "multi_hop": 0.6, "triage": 0.35}
MODELS = ["Qwen/Qwen3-0.6B", "Qwen/Qwen3-1.7B"]
ITEMS = 50


def scores(rng, share):
    verdicts = [
        "correct" if rng.random() < share + (i / ITEMS - 0.5) * 0.6 else "format"
        for i in range(ITEMS)
    ]
    return aitai.Scores(verdicts=verdicts)


def example(verdict, text):
    call = aitai.ToolCall(name="multiply", arguments='{"a": 6, "b": 7}', id="1")
    messages = (
        aitai.Message(role="assistant", tool_calls=[call]),
        aitai.Message(role="tool", content="42", tool_call_id="1"),
        aitai.Message(role="assistant", content=text),
    )
    rollout = aitai.Rollout(messages=messages, stop="answered")
    return aitai.Example(prompt="What is 6 x 7?", answer="42", rollout=rollout, verdict=verdict)


def write(root, steps, size=8, start=0, earlier=None, with_files=None, text="Done.", **settings):
    """Only the last `with_files` episodes get a folder, if that is given."""
    rng = random.Random(0)
    values = {
        "agent": "coder",
        "outer_trainer": "tinker",
        "backend": "runpod",
        "earlier_run": earlier,
    }
    values |= {"steps": steps, "groups": 2, "group_size": size // 2, "families": list(FAMILIES)[:2]}
    values |= {"evaluation": {"items": ITEMS, "seed": 1}} | settings
    plugins = aitai.RunPlugins(aitai.load_settings(**values))
    run = aitai.RunFolder(root)
    info = RunInfo(
        started=datetime.now(UTC), settings=plugins.resolved(with_agent=True), versions={}
    )
    aitai.write_json(run.root / "run.json", info)
    before = {family: scores(random.Random(1), share) for family, share in FAMILIES.items()}
    for family, found in before.items():
        for name in MODELS:
            model = aitai.ModelInfo(name=name, revision="1", parameters=1)
            about = {"family": family, "tier": "easy", "scorer": "", "key": "", "scores": found}
            run.add_baseline(
                aitai.Baseline(**about, model=model, examples=[example("format", "Hm.")])
            )

    slots = [(s, n, False) for s in range(1, steps + 1) for n in range(size)]
    slots += [(s, n, True) for s in (0, steps) for n in range(6)]
    records, charges = [], []
    for index, (step, n, evaluation) in enumerate(slots):
        skill, family = (
            1 - math.exp(-(start + step) / 12),
            "triage" if evaluation else list(FAMILIES)[n % 2],
        )
        weights = [0.3 + skill, 0.2 - 0.15 * skill, 0.3 - 0.28 * skill, 0.2 - 0.2 * skill, 0.02]
        [outcome] = rng.choices(["scored", "crashed", "invalid", "no_submission", "lost"], weights)
        fields = {
            "id": f"{'eval-' if evaluation else ''}{step:03d}-{n + 1:02d}",
            "step": step,
            "group": n % 2 + 1,
            "seed": n,
        }
        fields |= {
            "family": family,
            "agent": "coder",
            "attempts": 1,
            "outcome": outcome,
            "evaluation": evaluation,
        }
        fields["best_pre"], after = before[family].accuracy.value, None
        if outcome in ("scored", "crashed", "lost"):
            lr = {"trainer.optim.lr": 1e-4} if rng.random() < 0.2 + 0.6 * skill else {}
            fields |= {
                "model": MODELS[rng.random() < 0.4 + 0.55 * skill],
                "pre": fields["best_pre"],
            }
            fields |= {"parameters": {"max_steps": rng.choice([16, 40]), **lr}}
            gpu = rng.choice(["2 x NVIDIA A40", "2 x NVIDIA GeForce RTX 4090"])
            charges += [
                aitai.Charge(
                    what="work", usd=0.25, gpu=gpu, episode=fields["id"], amounts={"seconds": 1000}
                )
            ]
            charges += [aitai.Charge(what="idle", usd=0.05, gpu=gpu, amounts={"seconds": 200})]
        charges += [aitai.Charge(what="replies", usd=0.04, episode=fields["id"])]
        if outcome == "scored":
            after = scores(rng, FAMILIES[family] + rng.gauss(0.15 * skill, 0.08))
            post = after.accuracy
            fields |= {"post": post.value, "n": ITEMS, "post_interval": (post.low, post.high)}
            fields["gain"] = after.gain_over(before[family])
        fields["error"] = text if outcome == "crashed" else None
        records.append(plugins.reward.apply(aitai.EpisodeRecord(**fields)))
        if with_files is None or index >= len(slots) - with_files:
            _files(run.episode_folder(fields["id"]), after, text, rng.random() < 0.5 - 0.45 * skill)
    stepped = [aitai.StepRecord(step=step, mean_reward=0.5) for step in range(1, steps + 1)]
    for name, rows in {"episodes": records, "steps": stepped, "spend": charges}.items():
        _lines(run.root / f"{name}.jsonl", rows)
    return run


def teach(root, share=0.8, **evidence):
    """A finished `teach` run, whose best try gets about this share of the sealed items right."""
    run = write(root, 6, size=2)
    tries = [each for each in run.episodes() if not each.evaluation]
    _lines(run.root / "episodes.jsonl", tries)
    run.update_info(kind="teach")
    best = max(tries, key=lambda each: each.post or 0)
    before, after = scores(random.Random(1), 0.3), scores(random.Random(2), share)
    gain, untrained = after.gain_over(before), before.accuracy
    found = {"pre": untrained, "best_pre": untrained, "post": after.accuracy, "scores": after}
    run.add_confirmation(
        aitai.Confirmation(episode=best.id, family=best.family, gain=gain, uplift=gain, **found)
    )
    (run.root / "verdict.json").write_text(json.dumps(evidence))
    return run


def _lines(path, rows):
    path.write_text("".join(row.model_dump_json() + "\n" for row in rows))


def _files(folder, after, text, barely):
    (folder / "job").mkdir(parents=True)
    (folder / "job/job.toml").write_text(f"model = 'm'\n# {text}\n")
    call = aitai.ToolCall(name="submit_job", arguments=json.dumps({}), id="1")
    told = aitai.Message(role="tool", content="The job is valid.", tool_call_id="1")
    _lines(
        folder / "transcript.jsonl",
        [aitai.Message(role="assistant", content=text, tool_calls=[call]), told],
    )
    if after:
        result = aitai.Result(status="scored", scores=after, examples=[example("correct", text)])
        (folder / "result.json").write_text(result.model_dump_json())
        curve = [aitai.TrainStep(step=1, steps=1, reward=0.1, tokens=100, terms={"correct": 1})]
        if not barely:
            supervised = [{"stage": "supervised", "metrics": {"loss": loss}} for loss in (2.5, 0.5)]
            rl = [{"reward": n / 4, "terms": {"correct": 1, text: 1}} for n in (1, 2, 3)]
            curve = [
                aitai.TrainStep(step=n, steps=5, tokens=100 * n, **fields)
                for n, fields in enumerate([*supervised, *rl], start=1)
            ]
        _lines(folder / "curve.jsonl", curve)
