"""The RL stage around a stand-in `rl`, and the machine that it runs on."""

import time
from contextlib import contextmanager
from pathlib import Path

import peft
import pytest
import transformers

import aitai
from aitai_prime_rl import PrimeRlTrainer, machine
from aitai_prime_rl.failures import root_cause
from support.fake_rl import VLLM_LOG
from support.machines import script
from support.prime_machine import Host


def step_of_weights(model):
    base = transformers.AutoModelForCausalLM.from_pretrained(model)
    adapter = peft.PeftModel.from_pretrained(base, "weights")
    [value] = {v.item() for n, p in adapter.named_parameters() if "lora" in n for v in p.unique()}
    return round(value * 100)


def test_every_step_has_its_metrics_and_the_last_weights_are_kept_in_pefts_format(train, qwen):
    curve = train(values={"max_steps": 4})
    assert [(point.step, point.metrics["loss"]) for point in curve] == [
        (step, 0.5) for step in (1, 2, 3, 4)
    ]
    assert (curve[-1].tokens, step_of_weights(qwen[0])) == (4 * 8 * 100, 4)


@pytest.mark.parametrize(("algorithm", "lead"), [("grpo", 1), ("max_rl", 0.2)])
def test_a_step_says_its_reward_and_its_rollouts_with_their_advantages(train, algorithm, lead):
    [point] = train(values={"max_steps": 1, "orchestrator.algo.type": algorithm})
    assert [each.advantage for each in point.rollouts] == [-lead, lead] * 2 + [0] * 4
    assert (point.reward, point.terms, point.metrics["with_advantage"]) == (5, {"rubric": 5}, 0.5)
    assert [(each.prompt, each.grade.reward) for each in point.rollouts[3:5]] == [
        ("one", 6),
        ("two", 5),
    ]


@pytest.mark.parametrize(("mode", "max_tokens"), [("no signal", 10**6), ("slow steps", 500)])
def test_with_no_signal_or_no_tokens_left_the_last_weights_are_scored(
    train, qwen, monkeypatch, mode, max_tokens
):
    monkeypatch.setenv("FAKE_RL", mode)
    [point] = train(max_tokens=max_tokens)
    assert (point.step, step_of_weights(qwen[0])) == (0, 0) and point.tokens > 500


def test_an_error_in_the_jobs_code_ends_its_training(train):
    class Failing(Host):
        def score(self, handle, rollout):
            raise aitai.JobError("ZeroDivisionError")

    with pytest.raises(aitai.JobError, match="ZeroDivisionError"):
        train(Failing())


@pytest.mark.parametrize(
    ("mode", "kind", "message"),
    [
        ("nan", aitai.JobError, "NaN"),
        ("out of memory", aitai.OutOfMemory, "more than 20 GB"),
        ("large", aitai.OutOfMemory, "more than 20 GB"),
        ("broken", aitai.MachineBroken, "code 1: ImportError: libcudart.so.13"),
        ("no rollouts", aitai.MachineBroken, "zero-output"),
    ],
)
def test_a_jobs_crash_is_told_from_a_broken_machine(train, monkeypatch, mode, kind, message):
    monkeypatch.setenv("FAKE_RL", mode)
    with pytest.raises(kind, match=message):
        train(values={"max_steps": 1})


@pytest.mark.parametrize("program", ["rl", "vllm"])
def test_a_failure_quotes_its_root_cause_and_keeps_the_whole_log(
    train, trainer, qwen, monkeypatch, capsys, program
):
    monkeypatch.setenv("FAKE_RL", "bad driver")
    Path("said").write_text(VLLM_LOG)
    script(trainer.settings.environment / "bin/vllm", f"cat {Path.cwd()}/said; exit 1")
    with pytest.raises(aitai.MachineBroken, match="RuntimeError: CUDA error: uncorrectable ECC"):
        if program == "rl":
            train()
        else:
            trainer.policy(trainer.describe(qwen[0]), None).__enter__()
    assert VLLM_LOG in capsys.readouterr().err


def test_an_exception_of_any_name_is_a_root_cause():
    cause = "packaging.version.InvalidVersion: Invalid version: 'N/A'"
    Path("log").write_text(f"Traceback:\n    raise InvalidVersion(text)\n{cause}\nGoodbye.\n")
    assert root_cause(Path("log")) == cause


def test_the_jobs_clock_stands_still_until_vllm_samples(train, monkeypatch):
    monkeypatch.setenv("FAKE_RL", "slow start")
    host, stops = Host(), []

    @contextmanager
    def preparing():
        began = time.monotonic()
        yield
        stops.append(time.monotonic() - began)

    train(host, {"max_steps": 1}, preparing=preparing)
    assert len(stops) == 1 and stops[0] > 1  # The stand-in sleeps for that long after step 0.


def test_a_vllm_that_never_comes_up_is_the_machines_fault(train, trainer, monkeypatch):
    monkeypatch.setenv("FAKE_RL", "vllm hangs")
    trainer.settings = trainer.settings.model_copy(update={"start_seconds": 2})
    with pytest.raises(aitai.MachineBroken, match="wasn't up after 2 s"):
        train()


def test_memory_that_is_not_freed_condemns_the_machine(trainer):
    settings = trainer.settings.model_copy(update={"start_seconds": 0.1})
    with (
        pytest.raises(aitai.MachineBroken, match="not freed"),
        machine.running(settings, ["python", "-V"], Path("log").absolute(), {}),
    ):
        Path("gpus").write_text("24564, 3\n24564, 9000\n")


def test_workers_on_one_machine_each_need_two_gpus_and_see_only_those(trainer, monkeypatch):
    two = aitai.load_settings(pool={"workers": 2})
    assert "this machine has 2. Set pool.workers=1." in trainer.missing(two)[0]
    Path("gpus").write_text("24576, 20480\n" * 2 + "49152, 0\n" * 2)
    assert trainer.missing(two) == []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    assert machine.gpus() == [(48, 0), (48, 0)]


def test_a_machine_proves_its_revisions_and_gpus(trainer, qwen):
    with pytest.raises(aitai.AitaiError, match="not revision") as wrong:
        trainer.prove([])
    digest = str(wrong.value).partition("digest is ")[2][:16]
    trainer = PrimeRlTrainer(trainer.settings.model_copy(update={"source_digest": digest}))
    trainer.prove([qwen[0]])
    for gpus in ("24564, 3\n", "16384, 3\n16384, 3\n", "24564, 3\n24564, 9000\n", "No devices"):
        Path("gpus").write_text(gpus)
        with pytest.raises(aitai.MachineBroken):
            trainer.prove([])
    [libraries] = trainer.settings.environment.glob("lib/*/site-packages")
    (libraries / "verifiers/v1").mkdir(parents=True)
    (libraries / "verifiers/__init__.py").touch()
    with pytest.raises(aitai.AitaiError, match="another revision of verifiers"):
        trainer.prove([])
