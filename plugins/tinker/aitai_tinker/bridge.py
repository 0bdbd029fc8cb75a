"""What the cookbook's loop calls: a dataset of steps, groups of episodes, and a rollout strategy.

The cookbook copies, logs and may pickle these objects. So they hold only numbers, and find the
run through a context variable.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import chz
import tinker
from tinker_cookbook.checkpoint_utils import get_last_checkpoint
from tinker_cookbook.completers import TokenCompleter
from tinker_cookbook.eval.evaluators import SamplingClientEvaluator
from tinker_cookbook.exceptions import AllTrajectoriesFailedError
from tinker_cookbook.rl.rollout_strategy import RolloutResult, RolloutStrategy
from tinker_cookbook.rl.types import (
    Env,
    EnvGroupBuilder,
    Metrics,
    RLDataset,
    RLDatasetBuilder,
    Trajectory,
)
from tinker_cookbook.utils.cost_estimation import TokenUsage

from aitai import Charge, Episode, RunControl, StepPipeline, map_concurrently
from aitai_tinker import checkpoints
from aitai_tinker.environment import EpisodeEnv
from aitai_tinker.service import Model, Saved

Played = dict[EpisodeEnv, Trajectory]


@dataclass
class Bridge:
    """One run, while the cookbook trains it."""

    controller: RunControl
    model: Model
    saved: Saved
    """The agent as of the last step that was committed."""
    logs: Path
    lanes: list[StepPipeline[Played]]
    """One for each group of a step. The cookbook leaves the others running when one fails."""
    step: int | None = None
    """The one under way."""
    groups: dict[int, list[list[Episode]]] = field(default_factory=dict)
    """Those of each step that is in flight."""
    tokens_to_train: list[int] = field(default_factory=list)
    """For each of the step's groups that has ended."""

    def begin(self, batch: int) -> int:
        self.step, self.tokens_to_train = self.controller.steps[batch], []
        self.groups.pop(self.step - 1, None)
        return self.step

    def episodes(self, step: int, group: int) -> list[Episode]:
        if step not in self.groups:
            self.groups[step] = self.controller.groups(step)
        return self.groups[step][group]

    async def end_group(self, tokens: int) -> None:
        """After the last group comes the update, which must fit under the cap too."""
        self.tokens_to_train.append(tokens)
        total, rates = sum(self.tokens_to_train), self.model.rates
        if total and len(self.tokens_to_train) == len(self.lanes):
            usd = rates.estimate_usd(TokenUsage(trained=total)) if rates else None
            async with self.controller.ledger.holding(usd or 0, "the agent's update"):
                self.controller.ledger.add(Charge(what="update", usd=usd, amounts={"train": total}))

    def drop_diff(self) -> None:
        """The cookbook logs that of the repository around it, which may have secrets in it."""
        (self.logs / "code.diff").unlink(missing_ok=True)

    def commit(self) -> None:
        if self.step is None:
            return
        tokens, folder = sum(self.tokens_to_train), self.controller.folder.checkpoint(self.step)
        if tokens and (last := get_last_checkpoint(str(self.logs))):
            paths = {"state_path": last.state_path, "sampler_path": last.sampler_path}
            self.saved = self.saved.model_copy(update=paths)
        checkpoints.write(folder, self.saved)
        self.controller.end_step(self.step, folder, {"trained_tokens": tokens})
        self.step = None


RUN: ContextVar[Bridge] = ContextVar("bridge")


@dataclass(frozen=True)
class Group(EnvGroupBuilder):
    step: int
    index: int

    async def make_envs(self) -> list[EpisodeEnv]:
        run = RUN.get()
        episodes = run.episodes(self.step, self.index)
        return [EpisodeEnv(run.controller, each, run.model) for each in episodes]

    async def compute_group_rewards(
        self, trajectory_group: list[Trajectory], env_group: Sequence[Env]
    ) -> list[tuple[float, Metrics]]:
        return [(env.record.reward or 0.0, {}) for env in env_group if isinstance(env, EpisodeEnv)]

    def logging_tags(self) -> list[str]:
        return [RUN.get().episodes(self.step, self.index)[0].brief.family]


class Steps(RLDataset):
    """Batch 0 is the first step that is still to do."""

    def __len__(self) -> int:
        return len(RUN.get().controller.steps)

    def get_batch(self, index: int) -> list[Group]:
        run = RUN.get()
        step = run.begin(index)
        return [Group(step, number) for number in range(len(run.lanes))]


@chz.chz
class StepsBuilder(RLDatasetBuilder):
    async def __call__(self) -> tuple[RLDataset, None]:
        RUN.get().drop_diff()
        return Steps(), None


@dataclass(frozen=True)
class WithoutLost(RolloutStrategy):
    """Leaves out lost episodes, and skips a group that has no two different rewards."""

    async def execute(
        self, env_group_builder: EnvGroupBuilder, policy: TokenCompleter
    ) -> RolloutResult:
        run, group = RUN.get(), cast(Group, env_group_builder)

        # The cookbook's own async mode regroups steps and samples stale groups again, which would
        # train a job twice. So later steps start here, and its loss corrects for their age.
        async def play(step: int) -> Played:
            envs = await Group(step, group.index).make_envs()
            trajectories = await map_concurrently(lambda env: env.play(policy), envs)
            return dict(zip(envs, trajectories, strict=True))

        played = (await run.lanes[group.index].result(group.step, play)).items()
        kept = {env: trajectory for env, trajectory in played if env.record.reward is not None}
        if len({env.record.reward for env in kept}) < 2:
            await run.end_group(0)
            raise AllTrajectoriesFailedError("The group has no two different rewards.")
        lasts = [trajectory.transitions[-1] for trajectory in kept.values()]
        await run.end_group(sum(last.ob.length + len(last.ac.tokens) - 1 for last in lasts))
        return RolloutResult(trajectories=list(kept.values()), envs=list(kept), errors=[])


class Commit(SamplingClientEvaluator):
    """The loop calls its evaluators after each checkpoint, and before it samples again."""

    async def __call__(self, sampling_client: tinker.SamplingClient) -> dict[str, float]:
        RUN.get().commit()
        return {}
