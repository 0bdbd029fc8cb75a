"""The inner trainer at full scale: prime-rl trains, and vLLM scores.

Both run as programs, from an environment of their own. Neither ever imports a job's code.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from aitai import (
    InnerTrainer,
    MachineBroken,
    ModelInfo,
    Parameter,
    Policy,
    RunSettings,
    Training,
    hookimpl,
)
from aitai_prime_rl.settings import IMAGE, VLLM, PrimeSettings

__all__ = ["IMAGE", "PrimeRlTrainer"]


class PrimeRlTrainer(InnerTrainer):
    """Trains a job with prime-rl on two GPUs, and scores it with vLLM."""

    name = "prime_rl"
    models = ("Qwen/Qwen3-0.6B", "Qwen/Qwen3-1.7B")
    stages = ("supervised", "rl")
    gpus = 2
    image = IMAGE
    least_cuda = "12.9"
    Settings = PrimeSettings
    settings: PrimeSettings

    @property
    def concurrency(self) -> int:
        return self.settings.concurrency

    def honoured(self, offered: Mapping[str, Parameter]) -> dict[str, Parameter]:
        return dict(offered)

    def missing(self, run: RunSettings) -> list[str]:
        if run.backend not in ("", "local"):
            return []
        found = []
        if run.pool.workers > 1 and (count := _count_gpus()) < run.pool.workers * self.gpus:
            found.append(
                f"Each prime-rl worker needs {self.gpus} GPUs of its own, and this machine has "
                f"{count}. Set pool.workers={max(1, count // self.gpus)}."
            )
        if not (self.settings.environment / "bin/rl").exists():
            found.append(
                f"There is no prime-rl in {self.settings.environment}. Use a cloud backend, or "
                "set inner_trainers.prime_rl.environment."
            )
        return found

    def prove(self, models: Sequence[str]) -> None:
        from aitai_prime_rl import machine

        machine.prove(self.settings, self.gpus)
        super().prove(models)

    def describe(self, model: str, revision: str | None = None) -> ModelInfo:
        import aitai_hub

        return aitai_hub.describe(model, revision, ["qwen3"])

    def scorer(self) -> str:
        return (
            f"vLLM {VLLM}, bfloat16, prime-rl's renderer, a context of {self.settings.max_context}"
        )

    def train(self, training: Training) -> None:
        from aitai_prime_rl import training as run

        run.train(training, self.settings)

    @contextmanager
    def policy(self, model: ModelInfo, weights: Path | None) -> Iterator[Policy]:
        from aitai_prime_rl import scoring

        with scoring.served(model, weights, self.settings) as policy:
            yield policy


def _count_gpus() -> int:
    from aitai_prime_rl import machine

    try:
        return len(machine.gpus())
    except MachineBroken:
        return 0


@hookimpl
def register_inner_trainers(register: Callable[[type[InnerTrainer]], None]) -> None:
    register(PrimeRlTrainer)
