"""A worker that trains nothing, and answers each order from a table."""

from collections.abc import Callable
from functools import cache

from aitai import (
    NeedsUser,
    Order,
    Progress,
    Result,
    RunPlugins,
    Scores,
    Split,
    Work,
    result_of,
    write_text,
)
from aitai_backend_recorded.table import Job, Table, Task, digest


class ReplayWorker:
    def __init__(self, table: Table, plugins: RunPlugins) -> None:
        self._table, self._plugins = table, plugins
        self._digest = cache(self._digest_of)  # A family's base models share their items.

    async def run(self, order: Order, on_progress: Callable[[Progress], None]) -> Result:
        try:
            return self._answer(order)
        except NeedsUser as error:  # The run stops, so no reward is ever made up for such a job.
            return result_of(error, job_was_running=False)

    async def stop(self) -> None:
        pass

    def _answer(self, order: Order) -> Result:
        work = order.work
        task = self._table.task(work.family, work.tier, work.model)
        if task is None:
            raise NeedsUser(f"The table has no {work.family}@{work.tier} for {work.model}.")
        if work.kind == "baseline":
            return self._untrained(task, work)
        job = _recorded(task, work)
        lines = (step.model_dump_json() + "\n" for step in job.curve)
        write_text(order.curve, "".join(lines), durable=False)
        scores = job.dev_scores if work.split == "dev" else job.scores
        found = _scored(task, scores) if scores else Result(status="crashed", error=job.error)
        return found.model_copy(update={"usage": job.usage, "overlap": job.overlap})

    def _untrained(self, task: Task, work: Work) -> Result:
        if work.split == "dev":
            if task.dev_scores is None:
                raise NeedsUser(f"The table has no pilots of {task.family}.")
            return _scored(task, task.dev_scores)
        if self._digest(task.family, work.split) != task.items:
            raise NeedsUser(f"{task.family} now has other items than when it was recorded.")
        return _scored(task, task.scores)

    def _digest_of(self, family: str, split: Split) -> str:
        return digest(self._plugins.hidden_items(self._plugins.family(family), split))


def _recorded(task: Task, work: Work) -> Job:
    """Of a job's repeats, the episode's seed picks one, so a pilot and its submission agree."""
    if not (work.job and work.choices):
        raise NeedsUser("A table holds only jobs that an agent made from the starter's choices.")
    chosen = [job for job in task.jobs if task.same_choices(job.choices, work.choices)]
    alike = [job for job in chosen if job.parameters == work.job.parameters]
    repeats = [job for job in alike if job.holds_under(work.max_tokens or 0)]
    if repeats:
        job = repeats[work.seed % len(repeats)]
        if work.split != "dev" or job.dev_scores or not job.scores:
            return job
        reason = "It was recorded, but not as a pilot."
    elif chosen:
        caps = ", ".join(f"{cap:,}" for cap in sorted({job.max_tokens for job in chosen}))
        reason = f"Those choices were recorded with other settings or caps ({caps} tokens)."
    else:
        reason = "No job with those choices was recorded."
    choices = ", ".join(f"{name} {option}" for name, option in work.choices.items())
    raise NeedsUser(
        f"The table lacks this job for {task.family}: {choices}, at most {work.max_tokens:,} "
        f"tokens. {reason} Train it on another backend, and add it with `aitai record`."
    )


def _scored(task: Task, scores: Scores) -> Result:
    return Result(
        status="scored", model=task.model, scorer=task.scorer, key=task.key, scores=scores
    )
