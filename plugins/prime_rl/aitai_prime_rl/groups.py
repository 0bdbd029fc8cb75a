"""Puts scored rollouts back in their groups, for the advantages that prime-rl keeps to itself."""

from collections import defaultdict
from collections.abc import Iterable

from aitai import JobSpec, KeptRollout, group_advantages


class Groups:
    def __init__(self, job: JobSpec) -> None:
        self._size = job.parameters["orchestrator.group_size"]
        self._algorithm = str(job.parameters["orchestrator.algo.type"])
        self._open: dict[int, list[KeptRollout]] = defaultdict(list)

    def completed_by(self, scored: Iterable[tuple[int, KeptRollout]]) -> list[list[KeptRollout]]:
        """Each rollout comes with its task. Those of an unfinished group wait for a later call."""
        completed = []
        for task, rollout in scored:
            self._open[task].append(rollout)
            if len(self._open[task]) == self._size:
                completed.append(self._with_advantages(self._open.pop(task)))
        return completed

    def _with_advantages(self, group: list[KeptRollout]) -> list[KeptRollout]:
        advantages = group_advantages([each.grade.reward for each in group], self._algorithm)
        pairs = zip(group, advantages, strict=True)
        return [rollout.model_copy(update={"advantage": each}) for rollout, each in pairs]
