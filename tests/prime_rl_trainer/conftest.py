from pathlib import Path

import psutil
import pytest

import aitai
from aitai_prime_rl import PrimeRlTrainer, conversation
from aitai_verifiers_jobs import parameters
from support import prime_machine
from support.machines import script

# Like the real one, it lists only the GPUs that --id names.
NVIDIA_SMI = """\
case "$3" in
  --id=*) for id in $(echo "${{3#--id=}}" | tr , ' '); do sed -n "$((id + 1))p" {gpus}; done ;;
  *) cat {gpus} ;;
esac"""


@pytest.fixture(scope="session")
def qwen(tiny_models, tmp_path_factory):
    """Its folder and its tokenizer."""
    folder = tmp_path_factory.mktemp("qwen") / "model"
    return prime_machine.with_qwen_tokens(tiny_models["qwen3"], folder)


@pytest.fixture(scope="session")
def chat(qwen, tmp_path_factory):
    home = prime_machine.environment(tmp_path_factory.mktemp("prime"))
    settings = PrimeRlTrainer.Settings(environment=home)
    with conversation.renderer(Path(qwen[0]), settings, home / "log") as renderer:
        yield renderer


@pytest.fixture
def trainer(tmp_path, monkeypatch):
    """On a machine with two GPUs of 24 GB."""
    home = prime_machine.environment(tmp_path / "prime")
    script(tmp_path / "bin/nvidia-smi", NVIDIA_SMI.format(gpus=tmp_path / "gpus"))
    (tmp_path / "gpus").write_text("24564, 3\n24564, 3\n")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:/usr/bin:/bin")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("STAND_IN_KEY", "none")
    monkeypatch.setenv("AITAI_SUPERVISED_DEVICE", "cpu")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    yield PrimeRlTrainer(PrimeRlTrainer.Settings(environment=home, start_seconds=300))
    left = psutil.process_iter(["cmdline", "environ"])
    ours = [p for p in left if (p.info["environ"] or {}).get("HOME") == str(tmp_path)]
    assert not [p for p in ours if p.info["cmdline"] == ["sleep", "765"]]


@pytest.fixture
def train(trainer, qwen):
    """Trains into `weights`, and returns the curve."""

    def run(host=None, values=None, max_tokens=10**6, **more):
        allowed, curve = parameters.allowed(aitai.JobLimits()), []
        defaults = {key: each.default for key, each in allowed.items()} | {"max_steps": 2}
        trainer.train(
            aitai.Training(
                job=aitai.JobSpec(model=qwen[0], parameters=defaults | (values or {})),
                model=trainer.describe(qwen[0]),
                host=host or prime_machine.Host(),
                limits=aitai.JobLimits(max_tokens=max_tokens),
                max_turns=3,
                thinking=False,
                seed=1,
                weights=Path("weights").absolute(),
                on_step=curve.append,
                **more,
            )
        )
        return curve

    return run
