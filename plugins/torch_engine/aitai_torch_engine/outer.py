"""The outer loop: GRPO on the agent, with an episode in the place of a rollout."""

import asyncio
import io
import shutil
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from pydantic import RootModel

import aitai_hub
from aitai import (
    AitaiError,
    JobError,
    Reply,
    Request,
    RunControl,
    RunFolder,
    StepPipeline,
    append_line,
    derive_seed,
    group_advantages,
    map_concurrently,
    read_lines,
)
from aitai_torch_engine import adapters, grpo, hardware, memory, model_files
from aitai_torch_engine.loss import Weighted
from aitai_torch_engine.models import Base
from aitai_torch_engine.policy import ModelPolicy
from aitai_torch_engine.samples import Diverged, Sample
from aitai_torch_engine.settings import EngineSettings, OuterSettings
from aitai_torch_engine.tree_decoder import Openings

_SAMPLES = "samples.jsonl"
_OPTIMIZER = "optimizer.pt"


class _Line(RootModel[Sample]):
    pass


class _AgentPolicy(ModelPolicy):
    """The agent waits beside a worker that trains, so it hands back what it no longer needs."""

    def __init__(self, base: Base, openings: Openings | None = None) -> None:
        super().__init__(base, openings)
        weakref.finalize(self, memory.trim)

    async def reply_with_sample(self, request: Request) -> tuple[Reply, Sample]:
        answer = await super().reply_with_sample(request)
        if not self._asked:
            memory.trim()
        return answer


class _Journal:
    """The agent's model for one episode. What it samples is stored, for a resumed run's update."""

    def __init__(self, policy: ModelPolicy, path: Path, settled: asyncio.Event) -> None:
        self._policy, self._path, self._settled = policy, path, settled

    async def reply(self, request: Request) -> Reply:
        await self._settled.wait()
        reply, sample = await self._policy.reply_with_sample(request)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        append_line(self._path, _Line(sample))
        return reply


@contextmanager
def agent(
    settings: OuterSettings, weights: str | None, seed: int = 0, scorer: str | None = None
) -> Iterator[tuple[Base, Any]]:
    """The agent's model and its adapter. Given weights decide the base model and the rank."""
    engine: EngineSettings = hardware.keeping(settings, scorer)
    if weights is None:
        base = Base.load(model_files.describe(settings.model), engine)
        with base.with_lora(settings.lora_rank, 2 * settings.lora_rank, seed) as adapter:
            yield base, adapter
        return
    folder, model, revision = aitai_hub.fetch_adapter(weights)
    base = Base.load(model_files.describe(model, revision), engine)
    with ExitStack() as stack:
        try:
            adapter = stack.enter_context(base.with_weights(folder))
        except JobError as error:
            raise AitaiError(f"{weights} can't be the agent. {error}") from None
        yield base, adapter


@dataclass(frozen=True)
class Learner:
    """The agent while it is trained."""

    folder: RunFolder
    base: Base
    adapter: Any
    optimizer: torch.optim.Optimizer

    def save(self, step: int) -> None:
        _save(self.adapter, self.optimizer, self.folder.checkpoint(step))
        # It is twice the adapter's size, and only a resumed run reads it.
        (self.folder.checkpoint(step - 2) / _OPTIMIZER).unlink(missing_ok=True)


@contextmanager
def learner(run: RunControl, settings: OuterSettings) -> Iterator[Learner]:
    """The agent and its optimizer, as the run's last step left them."""
    folder, done = run.folder, run.steps.start - 1
    weights = str(folder.checkpoint(done)) if done else run.settings.start
    scorer = next((baseline.scorer for baseline in folder.baselines()), None)
    with agent(settings, weights, derive_seed(run.seed, "agent"), scorer) as (base, adapter):
        run.note_model(base.info)
        optimizer = torch.optim.AdamW(adapters.trainable(adapter), settings.lr, weight_decay=0)
        if done:
            _restore(optimizer, folder.checkpoint(done))
        else:
            _save(adapter, optimizer, folder.checkpoint(0))
        yield Learner(folder, base, adapter, optimizer)


async def train(run: RunControl, settings: OuterSettings) -> None:
    ahead = run.settings.overlap
    settled = asyncio.Event()  # Clear while an update runs.
    with learner(run, settings) as learning, ExitStack() as between_updates:
        base, optimizer = learning.base, learning.optimizer
        async with StepPipeline[list[Weighted]](run.steps, ahead) as pipeline:
            for step in run.steps:
                between_updates.enter_context(base.sampling())
                settled.set()
                try:
                    batch = await pipeline.result(
                        step, partial(_play, run, base, settings, settled)
                    )
                    if ahead:
                        await run.agents_done()
                    settled.clear()
                    between_updates.close()
                    update = partial(grpo.update, max_norm=settings.max_norm, stale=ahead > 0)
                    metrics = await in_a_thread(base, partial(update, base, optimizer, batch))
                except Diverged as error:
                    raise AitaiError(
                        f"The agent diverged at step {step}: {error}. "
                        "Lower outer_trainers.torch.lr."
                    ) from None
                learning.save(step)
                memory.release()
                run.end_step(step, run.folder.checkpoint(step), metrics)


async def in_a_thread(base: Base, update: Callable[[], dict[str, float]]) -> dict[str, float]:
    """The controller goes on hearing its workers. If it stops, so does the update."""
    stopped = threading.Event()

    def check(*_: object) -> None:
        if stopped.is_set():
            raise InterruptedError

    with (
        base.model.get_input_embeddings().register_forward_pre_hook(check),
        ThreadPoolExecutor(1) as thread,
    ):
        try:
            return await asyncio.get_running_loop().run_in_executor(thread, update)
        finally:
            stopped.set()


def policies(base: Base, settings: OuterSettings) -> Callable[[], ModelPolicy]:
    """On a CPU each episode samples alone by default, after a brief that its group reads once.

    Rounding depends on what else is in a batch. A resumed run asks only some of a step's agents
    again, and must get the same replies.
    """
    if base.model.device.type == "cpu" and not settings.sample_together:
        return partial(_AgentPolicy, base, Openings())
    shared = _AgentPolicy(base)
    return lambda: shared


async def _play(
    run: RunControl, base: Base, settings: OuterSettings, settled: asyncio.Event, step: int
) -> list[Weighted]:
    """Play all of a step's episodes at once, and weight each one's replies by its advantage."""
    policy, groups = policies(base, settings), run.groups(step)
    episodes = [episode for group in groups for episode in group]
    paths = {e.id: run.folder.episode_folder(e.id) / _SAMPLES for e in episodes}
    records = await map_concurrently(
        lambda episode: run.play(episode, _Journal(policy(), paths[episode.id], settled)), episodes
    )
    # A lost episode has no reward, and says nothing about the agent.
    rewards = {record.id: record.reward for record in records if record.reward is not None}
    batch: list[Weighted] = []
    for group in groups:
        ids = [episode.id for episode in group if episode.id in rewards]
        advantages = advantages_by(settings.advantages, [rewards[each] for each in ids])
        for each, advantage in zip(ids, advantages, strict=True) if any(advantages) else ():
            batch += [(line.root, advantage) for line in read_lines(paths[each], _Line)]
    return batch


def advantages_by(rule: str, rewards: Sequence[float]) -> list[float]:
    """Under every rule, a group whose rewards are all equal teaches nothing."""
    if rule == "best":
        return [float(own == max(rewards) > min(rewards)) for own in rewards]
    if rule == "rank":  # The share of its group that each reward beats. A tie counts as half.
        rewards = [fmean((own > each) + (own == each) / 2 for each in rewards) for own in rewards]
    return group_advantages(rewards)


def _save(adapter: Any, optimizer: torch.optim.Optimizer, folder: Path) -> None:
    draft, state = folder.with_name(f".{folder.name}"), io.BytesIO()
    adapters.save(adapter, draft)
    torch.save(optimizer.state_dict(), state)  # To a file, it would hide a full disk.
    (draft / _OPTIMIZER).write_bytes(state.getvalue())
    # One that is there belongs to a step that was never committed.
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)


def _restore(optimizer: torch.optim.Optimizer, folder: Path) -> None:
    try:
        optimizer.load_state_dict(torch.load(folder / _OPTIMIZER, "cpu", weights_only=True))
    except (OSError, RuntimeError) as error:
        raise AitaiError(f"The checkpoint {folder} is damaged or gone: {error}") from None
