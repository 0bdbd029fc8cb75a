"""LoRA training on torch: an inner trainer and an outer trainer on one engine.

torch takes seconds to import, so this module imports the engine only when it is used.
"""

from __future__ import annotations

import os
import shutil
import sys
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
    RunSettings,
    Student,
    ToolCalls,
    Training,
    hookimpl,
)
from aitai_torch_engine import hyperparameters, memory, pace
from aitai_torch_engine.settings import MODELS, EngineSettings, OuterSettings

if TYPE_CHECKING:
    from aitai_torch_engine.models import Base

# How long an idle thread spins before it sleeps. At OpenMP's default, one that shares its core with
# another program spends its turns waiting for a thread that isn't running.
_SPINS = "30000"


class TorchInnerTrainer(InnerTrainer):
    """Trains and scores a job with torch, on a CPU or one GPU."""

    name = "torch"
    default = True
    models = MODELS
    stages = ("supervised", "rl")
    shares_opening = True
    Settings = EngineSettings
    settings: EngineSettings
    _warm: Base | None = None
    _earlier_scorer: str | None = None

    def __init__(self, settings: EngineSettings | None = None) -> None:
        super().__init__(settings)
        os.environ.setdefault("GOMP_SPINCOUNT", _SPINS)  # It is read when torch is imported.

    @property
    def tool_calls(self) -> ToolCalls:
        return self.settings.tool_calls

    @property
    def concurrency(self) -> int:
        return self.settings.batch_size

    def honoured(self, offered: Mapping[str, Parameter]) -> dict[str, Parameter]:
        return hyperparameters.honoured(offered)

    def describe(self, model: str, revision: str | None = None) -> ModelInfo:
        from aitai_torch_engine import model_files

        return model_files.describe(model, revision)

    def pace(self, model: str) -> float | None:
        return pace.tokens_a_second(model, self.settings)

    def tokenizer(self, model: str, revision: str | None = None) -> tuple[Any, int] | None:
        import transformers

        import aitai_hub
        from aitai_torch_engine import model_files

        folder = aitai_hub.fetch(model, revision, aitai_hub.TOKENIZER_FILES)
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        return model_files.tokenizer(model, folder), model_files.context(config)

    def prove(self, models: Sequence[str]) -> None:
        from aitai_torch_engine import hardware

        if self.settings.device in ("auto", "cuda") and (fault := _gpu_fault()):
            raise MachineBroken(f"{fault} {hardware.GPU_ADVICE}")
        hardware.device(self.settings)  # It refuses a device that is named and isn't there.
        super().prove(models)

    def warnings(self, run: RunSettings) -> list[str]:
        return _cpu_warnings(self.settings) if run.backend in ("", "local") else []

    def keep_to(self, scorer: str | None) -> None:
        self._earlier_scorer = scorer

    def scorer(self) -> str:
        from aitai_torch_engine import hardware

        settings = hardware.keeping(self.settings, self._earlier_scorer)
        names = ("aitai-torch-engine", "torch", "transformers")
        parts = [f"{name} {version(name)}" for name in names]
        parts += [hardware.device(settings), hardware.dtype(settings)]
        parts += [f"batches of {settings.batch_size}", f"{settings.tool_calls} tool calls"]
        return ", ".join([*parts, "as exported"] if settings.as_exported else parts)

    def train(self, training: Training) -> None:
        from aitai_torch_engine import inner

        base = self._base(training.model)
        with _blame_divergence(), _blame_memory(), base.sharing_cores(training=True):
            inner.train(base, training)
        if base.model.device.type != "cpu":  # There, the scoring that follows reuses the memory.
            memory.release()

    @contextmanager
    def policy(self, model: ModelInfo, weights: Path | None) -> Iterator[Policy]:
        from aitai_torch_engine.policy import ModelPolicy

        base = self._base(model, is_trained=weights is not None)
        adapter = base.with_weights(weights) if weights else nullcontext()
        with _blame_divergence(), adapter, base.sampling(), base.sharing_cores(training=False):
            policy = ModelPolicy(base)
            try:
                yield policy
            finally:
                policy.forget()
        memory.trim()

    def diagnose(self) -> list[Diagnosis]:
        import aitai_hub

        try:
            found = [Diagnosis(subject="torch engine", status="ok", detail=self.scorer())]
        except AitaiError as error:
            found = [Diagnosis(subject="torch engine", status="error", detail=str(error))]
        for warning in _cpu_warnings(self.settings):
            found.append(Diagnosis(subject="GPU", status="warning", detail=warning))
        return found + [aitai_hub.diagnose(model) for model in self.models]

    def _base(self, model: ModelInfo, *, is_trained: bool = False) -> Base:
        """The last model stays loaded, since the next job is likely to want it."""
        from aitai_torch_engine import hardware
        from aitai_torch_engine.models import Base

        settings = hardware.keeping(self.settings, self._earlier_scorer)
        as_exported = is_trained and settings.as_exported and hardware.device(settings) == "cpu"
        dtype = "float32" if as_exported else hardware.dtype(settings)
        settings = settings.model_copy(update={"dtype": dtype})
        if self._warm is None or (self._warm.info, self._warm.settings) != (model, settings):
            self._warm = None  # Freed first, so that two models are never in memory at once.
            memory.release()
            self._warm = Base.load(model, settings)
        return self._warm


class TorchOuterTrainer(OuterTrainer):
    """Updates a small local agent with torch."""

    name = "torch"
    default = True
    resumes = takes_weights = True
    Settings = OuterSettings
    settings: OuterSettings

    def warnings(self, run: RunSettings) -> list[str]:
        return _cpu_warnings(self.settings)

    async def train(self, controller: RunControl) -> None:
        from aitai_torch_engine import outer

        await outer.train(controller, self.settings)

    @asynccontextmanager
    async def models(self, weights: str | None) -> AsyncIterator[Callable[[], Policy]]:
        from aitai_torch_engine import outer

        with outer.agent(self.settings, weights) as (base, _), base.sampling():
            yield outer.policies(base, self.settings)

    @asynccontextmanager
    async def student(self, controller: RunControl) -> AsyncIterator[Student]:
        from aitai_torch_engine import outer
        from aitai_torch_engine.student import TorchStudent

        with outer.learner(controller, self.settings) as learner:
            yield TorchStudent(controller, learner, self.settings.max_norm)

    def export(self, checkpoint: Path, out: Path) -> None:
        out.mkdir(parents=True)
        for path in checkpoint.glob("adapter_*"):
            shutil.copy(path, out)


def _gpu_fault() -> str | None:
    """What is wrong with a GPU that this process is meant to have. None if it has none."""
    torch = sys.modules.get("torch")  # It isn't imported just to ask, which takes seconds.
    present = shutil.which("nvidia-smi") or (torch and torch.cuda.is_available())
    if not present or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    from aitai_torch_engine import hardware

    return hardware.cuda_fault()


def _cpu_warnings(settings: EngineSettings) -> list[str]:
    """Says why, where `auto` passes over a GPU."""
    if settings.device != "auto" or not (fault := _gpu_fault()):
        return []
    from aitai_torch_engine import hardware

    return [f"{fault} So the CPU is used. {hardware.GPU_ADVICE}"]


@contextmanager
def _blame_divergence() -> Iterator[None]:
    from aitai_torch_engine.samples import Diverged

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
        raise OutOfMemory(
            "The job ran out of GPU memory. Lower its seq_len or its LoRA's rank, or lower "
            "cache_gb or micro_batch_tokens under [inner_trainers.torch]."
        ) from None


@hookimpl
def register_inner_trainers(register: Callable[[type[InnerTrainer]], None]) -> None:
    register(TorchInnerTrainer)


@hookimpl
def register_outer_trainers(register: Callable[[type[OuterTrainer]], None]) -> None:
    register(TorchOuterTrainer)
