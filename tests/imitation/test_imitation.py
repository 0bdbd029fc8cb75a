"""A tiny model learns to write jobs from a scripted teacher's episodes, and then goes on by RL."""

import itertools
import json
import multiprocessing
import os
import signal
from pathlib import Path

import pytest

import aitai
from aitai_imitation import starting
from aitai_torch_engine.policy import ModelPolicy
from aitai_torch_engine.student import TorchStudent
from support import tiny
from support.chat_server import SUBMIT, chat, says, writes
from support.dial import files

pytestmark = pytest.mark.slow
RULES = ["job.models=m", "evaluation.items=10", "evaluation.confirm=false", "seed=1"]
RULES += ["episode.dev_items=0", "episode.detailed_brief=false", "episode.max_turns=6"]
RULES += ["episode.max_reply_tokens=100", "episode.instructions=short.md"]


def job(percent):
    return writes({"job.toml": files(percent)["job.toml"]})


@pytest.fixture
def teach(cli, dial):
    """Has a scripted coder play some episodes, and returns their run."""
    Path("short.md").write_text("Write a job.")

    def play(*script, out="teacher", more=(), episodes=2, family="multi_hop"):
        with chat(*script) as (flags, _):
            flags += [f"--set={value}" for value in (*RULES, *more)]
            done = cli("eval", "--family", family, "--episodes", episodes, "--out", out, *flags)
        assert done.exit_code == 0, done.stderr
        return out

    return play


def lessons(*runs, **values):
    values = {"best": False, "families": (), "model": None} | values
    return starting.prepare(runs, aitai.Observer(), **values)[1]


def calls(lesson):
    return [call.name for turn in lesson.conversation.messages for call in turn.tool_calls]


def weights(run, step):
    return (aitai.RunFolder.open(run).checkpoint(step) / "adapter_model.safetensors").read_bytes()


class StopsAfterStep1(aitai.Observer):
    def on_step(self, step):
        raise KeyboardInterrupt


class DiesInStep2(aitai.Observer):
    def on_episode(self, episode):
        if episode.step == 2:
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_tiny_model_goes_from_imitation_through_rl_to_an_export(teach, cli, dial, monkeypatch):
    model = tiny.save(Path("model"), "llama", hidden_size=64, initializer_range=0.3)
    percents = itertools.cycle([70, 30])
    teacher = teach(lambda request: job(next(percents)), SUBMIT)
    taught, sent = [], []
    dictate, sample = TorchStudent._samples, ModelPolicy.reply_with_sample

    def noting(student, episode):
        taught.extend(found := dictate(student, episode))
        return found

    monkeypatch.setattr(TorchStudent, "_samples", noting)
    rates = ["--set=workflows.imitate.lr=0.02", "--set=outer_trainers.torch.lora_rank=32"]
    flags = ["--model", model, "--passes=120", "--seed=0", *rates, "--out=start", "--json"]
    done = cli("imitate", teacher, *flags)
    assert done.exit_code == 0, done.stderr
    losses = json.loads(done.stdout)["imitation"]["losses"]
    assert losses[-1] < 0.05 < losses[0] and not aitai.RunFolder.open("start").baselines()

    async def hearing(policy, request):
        sent.append((answer := await sample(policy, request))[1])
        return answer

    monkeypatch.setattr(ModelPolicy, "reply_with_sample", hearing)
    dial.clear()
    rl = ["--from=start", "--steps=2", "--seed=5", "--set=group_size=6"]
    done = cli("run", *rl, "--out=calm")
    assert done.exit_code == 0, done.stderr
    episodes = aitai.RunFolder.open("calm").episodes()
    assert {0.3, 0.7} <= {each.post for each in episodes}, "it writes both of the teacher's jobs"
    assert len(dial) < sum(each.outcome == "scored" for each in episodes), "equal jobs train once"
    assert weights("start", 120) == weights("calm", 0) != weights("calm", 2)
    report = Path("calm/report.html").read_text()
    assert "first and last" in report and "step 2: 002-" in report, "passes are no steps of RL"
    as_taught = {(tuple(each.prompt), tuple(each.tokens)) for each in taught}
    assert sum((tuple(s.prompt), tuple(s.tokens)) in as_taught for s in sent) > len(sent) / 2

    settings = aitai.settings_from("start", steps=2, seed=5, group_size=6)
    fork = multiprocessing.get_context("fork").Process  # A fork keeps the dial.
    (doomed := fork(target=aitai.run, args=(settings, "stopped", DiesInStep2()))).start()
    doomed.join()
    assert doomed.exitcode == -signal.SIGKILL and len(aitai.RunFolder.open("stopped").steps()) == 1
    assert cli("run", "--resume", "--out=stopped").exit_code == 0
    assert weights("stopped", 2) == weights("calm", 2)
    for run, step in (("stopped", 2), ("start", 120)):
        assert cli("export", run, f"--out={run}-agent").exit_code == 0
        assert Path(f"{run}-agent/adapter_model.safetensors").read_bytes() == weights(run, step)


def test_a_stopped_imitation_goes_on_without_its_teacher_to_the_same_weights(
    teach, cli, tiny_model
):
    teacher, values = teach(job(70), SUBMIT), {"model": tiny_model, "steps": 2, "seed": 0}
    aitai.imitate([teacher], "calm", **values)
    with pytest.raises(KeyboardInterrupt):
        aitai.imitate([teacher], "stopped", StopsAfterStep1(), **values)
    Path(teacher).rename("gone")
    done = cli("run", "--resume", "--out=stopped")
    assert done.exit_code == 0 and "It imitates 2 episodes of coder" in done.stdout, done.stderr
    assert weights("stopped", 2) == weights("calm", 2) != weights("calm", 1)

    short = ["--set=episode.max_reply_tokens=5", "--model", tiny_model]
    refused = cli("imitate", "gone", *short, "--out=short")
    assert refused.exit_code == 2 and "No episode fits" in refused.stderr


def test_a_lesson_has_the_teachers_mistake_and_pilot_with_what_the_student_would_hear(teach, dial):
    broken, pilot = writes({"job.toml": "model = 7"}), says(("run_pilot", {}))
    more = ["episode.pilots=1", "evaluation.pilot_items=4"]
    teacher = teach(broken, SUBMIT, job(70), pilot, SUBMIT, more=more, episodes=1)
    dial.clear()
    [lesson] = lessons(teacher)
    said = aitai.RunFolder.open(teacher).transcript("eval-000-01")
    heard = (*lesson.conversation.prompt, *lesson.conversation.messages)
    assert [each.content for each in heard] == [each.content for each in said[:-1]]
    assert "not valid" in heard[5].content and "dev_score" in heard[-2].content

    [blind] = lessons(teacher, overrides=["episode.pilots=0"])
    assert calls(blind) == ["write_file", "submit_job", "write_file", "submit_job"]
    assert "run_pilot" not in blind.conversation.model_dump_json() and not dial


def test_the_job_of_an_agent_that_only_chooses_is_written_out(cli, dial):
    flags = ["--agent=random", "--family=multi_hop", "--episodes=1", "--set=job.models=m"]
    assert cli("eval", *flags, "--set=evaluation.items=4", "--out=chooser").exit_code == 0
    [lesson] = lessons("chooser")
    assert lesson.turns == "rewritten" and set(calls(lesson)) == {"write_file", "submit_job"}
    assert "choose" not in [tool.name for tool in lesson.conversation.tools]


def test_which_episodes_are_taken(teach, cli):
    good, poor = (teach(job(n), SUBMIT, out=f"run{n}", episodes=1) for n in (70, 30))
    [best] = lessons(poor, good, best=True)
    assert "max_steps = 70" in best.conversation.model_dump_json()
    [allowed] = lessons(poor, good, overrides=["job.max_steps=50"])
    assert "max_steps = 30" in allowed.conversation.model_dump_json()

    held_out = teach(job(70), SUBMIT, out="held_out", episodes=1, family="triage")
    refused = cli("imitate", held_out, "--out=start")
    assert refused.exit_code == 2 and "held-out" in refused.stderr and not Path("start").exists()
    planned = cli("imitate", held_out, "--family=triage", "--dry-run", "--json")
    assert json.loads(planned.stdout)["lessons"] == 1


def written(percent, family="multi_hop", first=()):
    write = {"path": "job.toml", "content": files(percent)["job.toml"]}
    made = [*first, {"name": "write_file", "arguments": write}, {"name": "submit_job"}]
    return json.dumps({"family": family, "calls": made})


def test_written_episodes_are_played_for_real_and_no_job_is_trained(dial):
    slip = {"name": "write_file", "arguments": {"path": "job.toml", "content": "model = 7"}}
    lines = [written(70, first=[slip, {"name": "submit_job"}]), "", *[written(30)] * 4]
    lines += [written(30, "ledger@standard"), written(30, "triage"), written(500)]
    Path("mine.jsonl").write_text("\r\n".join(lines), encoding="utf-8-sig")
    warned = []

    class Hears(aitai.Observer):
        def on_warning(self, message):
            warned.append(message)

    rules = ["job.models=m", "job.max_steps=80", "evaluation.items=10"]
    values = {"best": False, "families": (), "model": None, "overrides": rules}
    settings, found = starting.prepare(["mine.jsonl"], Hears(), **values)
    assert [each.family for each in found] == ["multi_hop"] * 5 + ["ledger"] and not dial
    assert settings.families == ("multi_hop", "ledger") and settings.tier_of("ledger") == "standard"
    assert any("mine.jsonl:9" in message for message in warned), "its job has too many steps"
    repaired = found[0].conversation
    assert "not valid" in repaired.messages[3].content and "0.500" in repaired.prompt[1].content
    assert len({each.conversation.prompt for each in found}) == 3, "four share a brief"


@pytest.mark.parametrize(
    ("text", "flag", "message"),
    [
        (written(30) + "\n{", "--json", "line 2: Invalid JSON"),
        ('{"family": "ledger"}', "--json", "line 1: calls: Field required"),
        (written(30, "legder"), "--json", "ledger"),
        ("", "--json", "no episode to imitate"),
        (written(30), "--best", "--best needs rewards"),
    ],
)
def test_a_faulty_file_of_episodes_is_refused_with_its_cause(cli, text, flag, message):
    Path("mine.jsonl").write_text(text)
    done = cli("imitate", "mine.jsonl", flag, "--out=start")
    assert done.exit_code == 2 and message in done.stderr and not Path("start").exists()


def test_the_steps_of_a_preset_are_not_taken_for_passes(teach, cli):
    teacher = teach(job(70), SUBMIT, episodes=1)
    flags = ["--preset=laptop", "--set=job.models=m", "--set=job.max_steps=80"]
    planned = cli("imitate", teacher, *flags, "--dry-run", "--json")
    assert json.loads(planned.stdout)["passes"] == starting.PASSES
