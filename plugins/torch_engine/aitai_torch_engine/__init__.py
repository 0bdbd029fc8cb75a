"""LoRA training on torch: an inner trainer and an outer trainer on one engine.

torch takes seconds to import, so this module imports the engine only when it is used.
"""

from __future__ import annotations

import shutil
import traceback
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aitai import (
    AitaiError,
    Diagnosis,
    InnerTrainer,
    JobError,
    MachineBroken,
    ModelInfo,
    OuterTrainer,
    OutOfMemory,
    Parameter,
    Policy,
    RunControl,
    Training,
    hookimpl,
)
from aitai_torch_engine import memory, pace, recipe
from aitai_torch_engine.settings import ARCHITECTURES, MODELS, EngineSettings, OuterSettings

if TYPE_CHECKING:
    from aitai_torch_engine.models import Base


class TorchInnerTrainer(InnerTrainer):
    """Trains and scores a job with torch, on a CPU or one GPU."""

    name = "torch"
    default = True
    models = MODELS
    stages = ("supervised", "rl")
    Settings = EngineSettings
    settings: EngineSettings
    _warm: Base | None = None

    @property
    def concurrency(self) -> int:
        return self.settings.batch_size

    def honoured(self, offered: Mapping[str, Parameter]) -> dict[str, Parameter]:
        return recipe.honoured(offered)

    def describe(self, model: str, revision: str | None = None) -> ModelInfo:
        import aitai_hub

        return aitai_hub.describe(model, revision, ARCHITECTURES)

    def pace(self, model: str) -> float | None:
        return pace.tokens_a_second(model, self.settings)

    def tokenizer(self, model: str, revision: str | None = None) -> tuple[Any, int] | None:
        import transformers

        import aitai_hub

        folder = aitai_hub.fetch(model, revision)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        context = transformers.AutoConfig.from_pretrained(folder).max_position_embeddings
        return (tokenizer, context) if tokenizer.chat_template else None

    def prove(self, models: Sequence[str]) -> None:
        from aitai_torch_engine.models import hardware

        on_cpu = hardware(self.settings)[0] == "cpu" and self.settings.device == "auto"
        if on_cpu and shutil.which("nvidia-smi"):
            raise MachineBroken("It has NVIDIA's driver, but torch can't use a GPU on it.")
        super().prove(models)

    def scorer(self) -> str:
        from aitai_torch_engine.models import hardware

        device, dtype = hardware(self.settings)
        names = ("aitai-torch-engine", "torch", "transformers")
        versions = [f"{name} {version(name)}" for name in names]
        return ", ".join([*versions, device, dtype, f"batches of {self.settings.batch_size}"])

    def train(self, training: Training) -> None:
        from aitai_torch_engine import inner

        base = self._base(training.model)
        with _blame_divergence(), _blame_memory():
            inner.train(base, training, self.settings)
        memory.release()

    @contextmanager
    def policy(self, model: ModelInfo, weights: Path | None) -> Iterator[Policy]:
        from aitai_torch_engine.policy import ModelPolicy

        base = self._base(model)
        with _blame_divergence(), base.with_weights(weights) if weights else nullcontext():
            yield ModelPolicy(base.model, base.tokenizer, self.settings.batch_size)

    def diagnose(self) -> list[Diagnosis]:
        import aitai_hub

        try:
            found = [Diagnosis(subject="torch engine", status="ok", detail=self.scorer())]
        except AitaiError as error:
            found = [Diagnosis(subject="torch engine", status="error", detail=str(error))]
        return found + [aitai_hub.diagnose(model) for model in self.models]

    def _base(self, model: ModelInfo) -> Base:
        """The last model stays loaded, since the next job is likely to want it."""
        from aitai_torch_engine.models import Base

        if self._warm is None or self._warm.info != model:
            self._warm = None  # Freed first, so that two models are never in memory at once.
            memory.release()
            self._warm = Base.load(model, self.settings)
        return self._warm


class TorchOuterTrainer(OuterTrainer):
    """Updates a small local agent with torch."""

    name = "torch"
    default = True
    resumes = takes_weights = True
    Settings = OuterSettings
    settings: OuterSettings

    async def train(self, controller: RunControl) -> None:
        from aitai_torch_engine import outer

        await outer.train(controller, self.settings)

    @asynccontextmanager
    async def models(self, weights: str | None) -> AsyncIterator[Callable[[], Policy]]:
        from aitai_torch_engine import outer

        with outer.agent(self.settings, weights) as (base, _):
            yield outer.policies(base, self.settings)

    def export(self, checkpoint: Path, out: Path) -> None:
        out.mkdir(parents=True)
        for path in checkpoint.glob("adapter_*"):
            shutil.copy(path, out)


@contextmanager
def _blame_divergence() -> Iterator[None]:
    from aitai_torch_engine.sampler import Diverged

    try:
        yield
    except Diverged as error:
        raise JobError(
            f"Training diverged: {error}. Lower the learning rate or the rewards."
        ) from None


@contextmanager
def _blame_memory() -> Iterator[None]:
    """A job that doesn't fit would fail again, and must leave the GPU free for the next job."""
    import torch

    try:
        yield
    except RuntimeError as error:
        # MPS has no class of its own for this.
        if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
            raise
        traceback.clear_frames(error.__traceback__)  # Their variables hold the job's tensors.
        memory.release()
        if torch.accelerator.is_available():
            torch.accelerator.empty_cache()
        raise OutOfMemory(
            "The job ran out of GPU memory. Lower its seq_len or its LoRA's rank, or lower "
            "batch_size or micro_batch_tokens under [inner_trainers.torch]."
        ) from None


@hookimpl
def register_inner_trainers(register: Callable[[type[InnerTrainer]], None]) -> None:
    register(TorchInnerTrainer)


@hookimpl
def register_outer_trainers(register: Callable[[type[OuterTrainer]], None]) -> None:
    register(TorchOuterTrainer)
