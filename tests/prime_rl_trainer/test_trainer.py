"""The trainer around a stand-in `rl`, and the scorer against a real OpenAI-compatible server."""

import asyncio
import site
import sys
import venv
from pathlib import Path

import peft
import psutil
import pytest
import transformers

import aitai
from aitai_prime_rl import PrimeRlTrainer, machine
from support import servers
from support.chat_server import says
from support.jobs import write_job
from support.machines import script

ABOUT = {"id": "x", "object": "chat.completion", "created": 0, "model": "scripted"}


@pytest.fixture
def setup(tmp_path, tiny_models, repository, monkeypatch):
    """A machine with two GPUs of 24 GB, and an environment like that of prime-rl's image."""
    home = tmp_path / "prime"
    venv.create(home, symlinks=True)
    [libraries] = home.glob("lib/*/site-packages")
    (libraries / "ours.pth").write_text("\n".join(site.getsitepackages()))
    for name, text in {
        "prime_rl/rl.py": "",
        "vllm-0.26.0.dist-info/METADATA": "Name: vllm\nVersion: 0.26.0+cu129",
    }.items():
        (libraries / name).parent.mkdir()
        (libraries / name).write_text(text)
    path = f"PYTHONPATH=$PYTHONPATH:{repository}/tests"
    script(home / "bin/rl", f'{path} exec {sys.executable} -m support.fake_rl "$@"')
    script(tmp_path / "bin/nvidia-smi", f"cat {tmp_path}/gpus")
    (tmp_path / "gpus").write_text("24564, 3\n24564, 3\n")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:/usr/bin:/bin")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("STAND_IN_KEY", "none")
    answer = says(content="hello", finish="stop")[1] | ABOUT
    answer["usage"]["total_tokens"], answer["choices"][0]["index"] = 1100, 0
    with servers.serve(lambda request: (200, answer)) as url:
        monkeypatch.setenv("FAKE_RL_URL", f"{url}/v1")
        tables = {"prime_rl": {"environment": home, "start_seconds": 120}}
        values = {"inner_trainers": tables, "job": {"models": [tiny_models["qwen3"]]}}
        yield aitai.Setup(aitai.load_settings(inner_trainer="prime_rl", **values))
    assert not [
        p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "765"]
    ]


def train(setup, rubric="return float(len(trace.last_reply))", **limits):
    [name], curve = setup.limits.models, []
    job = write_job(Path("job").absolute(), name, rubric)
    spec = setup.job_format.validate(job, setup.rules(None), setup.sandbox).spec
    with setup.job_format.host(job, setup.limits, setup.sandbox, seed=0, log=Path("log")) as host:
        training = aitai.Training(
            job=spec,
            model=setup.inner_trainer.describe(name),
            host=host,
            limits=setup.limits.model_copy(update=limits),
            max_turns=3,
            thinking=False,
            seed=1,
            weights=Path("weights").absolute(),
            on_step=curve.append,
        )
        setup.inner_trainer.train(training)
    base = transformers.AutoModelForCausalLM.from_pretrained(name)
    adapter = peft.PeftModel.from_pretrained(base, "weights")
    [value] = {v.item() for n, p in adapter.named_parameters() if "lora" in n for v in p.unique()}
    return curve, value


def test_it_follows_the_steps_and_keeps_the_last_weights_in_pefts_format(setup):
    curve, weights = train(setup)
    last = curve[-1]
    assert (last.step, last.reward, last.tokens, weights) == (2, 5, 4 * 1100, 2)
    assert (last.terms, last.metrics) == ({"rubric": 5}, {"loss": 0.5})


@pytest.mark.parametrize(("mode", "limits"), [("no signal", {}), ("", {"max_tokens": 1000})])
def test_with_no_signal_or_no_tokens_left_the_last_weights_are_scored(
    setup, monkeypatch, mode, limits
):
    monkeypatch.setenv("FAKE_RL", mode)
    curve, weights = train(setup, **limits)
    assert (curve[-1].step, weights) == (0, 0) and curve[-1].tokens > 1000


@pytest.mark.parametrize(
    ("mode", "kind", "message"),
    [
        ("", aitai.JobError, "ZeroDivisionError"),
        ("nan", aitai.JobError, "NaN"),
        ("out of memory", aitai.JobError, "more than 20 GB"),
        ("large", aitai.JobError, "more than 20 GB"),
        ("bad driver", aitai.MachineBroken, "uncorrectable ECC"),
        ("no rollouts", aitai.MachineBroken, "zero-output"),
    ],
)
def test_a_jobs_crash_is_told_from_a_broken_machine(setup, monkeypatch, mode, kind, message):
    monkeypatch.setenv("FAKE_RL", mode)
    with pytest.raises(kind, match=message):
        train(setup, "return 1.0" if mode else "return 1 / (trace.last_reply != 'hello')")


def test_memory_that_is_not_freed_condemns_the_machine(setup):
    settings = setup.inner_trainer.settings.model_copy(update={"start_seconds": 0.1})
    with (
        pytest.raises(aitai.MachineBroken, match="not freed"),
        machine.running(settings, ["python", "-V"], Path("log").absolute(), {}),
    ):
        Path("gpus").write_text("24564, 3\n24564, 9000\n")


def test_a_machine_proves_its_revisions_and_gpus(setup):
    with pytest.raises(aitai.AitaiError, match="not revision") as wrong:
        setup.inner_trainer.prove([])
    digest = str(wrong.value).partition("digest is ")[2][:16]
    trainer = PrimeRlTrainer(
        setup.inner_trainer.settings.model_copy(update={"source_digest": digest})
    )
    trainer.prove(setup.limits.models)
    for gpus in ("24564, 3\n", "16384, 3\n16384, 3\n", "24564, 3\n24564, 9000\n", "No devices"):
        Path("gpus").write_text(gpus)
        with pytest.raises(aitai.MachineBroken):
            trainer.prove([])
    [libraries] = trainer.settings.environment.glob("lib/*/site-packages")
    (libraries / "verifiers/v1").mkdir(parents=True)
    (libraries / "verifiers/__init__.py").touch()
    with pytest.raises(aitai.AitaiError, match="another revision of verifiers"):
        trainer.prove([])


def test_the_scorer_plays_tool_calls_and_a_full_context_is_cut_off(multi_hop):
    from aitai_prime_rl.scoring import Served

    items, bodies = multi_hop.items("easy", "dev", 2), []

    def answer(body):
        bodies.append(body)
        messages = body["messages"]
        asked = max(i for i, message in enumerate(messages) if message["role"] == "user")
        if messages[asked]["content"] != items[0].prompt:
            return 400, {"message": "This model's maximum context length is 8192 tokens."}
        results, query = (
            [m["content"] for m in messages[asked:] if m["role"] == "tool"],
            items[0].query,
        )
        if len(results) == len(query["fields"]):
            return says(content=f"Answer: {results[-1]}", finish="stop")
        return says(
            (
                "get",
                {"person": [query["person"], *results][-1], "field": query["fields"][len(results)]},
            )
        )

    with servers.serve(answer) as url:
        scores = asyncio.run(aitai.evaluate(Served(url, "trained"), multi_hop, "easy", items))
    assert scores.verdicts == ("correct", "cut_off")
    fixed = {(b["temperature"], b["max_tokens"], str(b["chat_template_kwargs"])) for b in bodies}
    assert fixed == {(0, 40, "{'enable_thinking': False}")}


@pytest.mark.slow
def test_the_scorer_runs_against_a_real_server(setup, multi_hop):
    """`transformers serve` takes vLLM's place, with the tiny model under the name `base`."""
    trainer, [name] = setup.inner_trainer, setup.limits.models
    serve = f"{Path(sys.executable).parent}/transformers serve base --host 127.0.0.1"
    port = 'ln -s "$2" base; while [ "$1" != --port ]; do shift; done'
    script(
        trainer.settings.environment / "bin/vllm",
        f'{port}; HF_HUB_OFFLINE=1 exec {serve} --port "$2"',
    )
    model, items = trainer.describe(name), multi_hop.items("easy", "dev", 3)
    with trainer.policy(model, None) as policy:
        scores = asyncio.run(aitai.evaluate(policy, multi_hop, "easy", items))
    assert set(scores.verdicts) <= {"cut_off", "format"} and len(scores.verdicts) == 3
    with pytest.raises(aitai.JobError, match="can't be read"), trainer.policy(model, Path()):
        pass
