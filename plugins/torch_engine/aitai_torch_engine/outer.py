"""The outer loop: GRPO on the agent, with an episode in the place of a rollout."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from aitai import AitaiError, Controller, Episode, derive_seed, map_concurrently
from aitai_torch_engine import grpo, hub, models
from aitai_torch_engine.policy import ModelPolicy, Recorder
from aitai_torch_engine.sampler import Diverged
from aitai_torch_engine.settings import OuterSettings


async def train(controller: Controller, settings: OuterSettings) -> None:
    base = models.Base.load(hub.describe(settings.model), settings)
    controller.note_model(base.info)
    seed = derive_seed(controller.seed, "agent")
    with base.with_lora(settings.lora_rank, 2 * settings.lora_rank, seed) as adapter:
        optimizer = torch.optim.AdamW(models.trainable(adapter), settings.lr, weight_decay=0)
        _save(adapter, optimizer, controller.folder.checkpoint(0))
        for step in controller.steps:
            policy = ModelPolicy(base.model, base.tokenizer, settings.batch_size)
            try:
                batch = await _play(controller, policy, controller.groups(step))
                metrics = grpo.update(
                    base.model,
                    optimizer,
                    batch,
                    max_norm=settings.max_norm,
                    max_nodes=settings.micro_batch_tokens,
                )
            except Diverged as error:
                raise AitaiError(
                    f"The agent diverged at step {step}: {error}. Lower outer_trainers.torch.lr."
                ) from None
            checkpoint = controller.folder.checkpoint(step)
            _save(adapter, optimizer, checkpoint)
            controller.end_step(step, checkpoint, metrics)


async def _play(
    controller: Controller, policy: ModelPolicy, groups: Sequence[Sequence[Episode]]
) -> list[grpo.Weighted]:
    """Play all of a step's episodes at once, and weight each one's replies by its advantage."""
    episodes = [episode for group in groups for episode in group]
    recorders = {episode.id: Recorder(policy) for episode in episodes}
    records = await map_concurrently(lambda e: controller.play(e, recorders[e.id]), episodes)
    # A lost episode has no reward, and says nothing about the agent.
    rewards = {record.id: record.reward for record in records if record.reward is not None}
    batch: list[grpo.Weighted] = []
    for group in groups:
        ids = [episode.id for episode in group if episode.id in rewards]
        for each, advantage in zip(ids, grpo.advantages([rewards[i] for i in ids]), strict=True):
            batch += [(sample, advantage) for sample in recorders[each].samples]
    return batch


def _save(adapter: Any, optimizer: torch.optim.Optimizer, folder: Path) -> None:
    draft = folder.with_name(f".{folder.name}")
    models.save(adapter, draft)
    torch.save(optimizer.state_dict(), draft / "optimizer.pt")
    draft.rename(folder)
