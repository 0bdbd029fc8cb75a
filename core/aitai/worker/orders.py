"""What a worker does with an order: train the job, if there is one, and then score."""

import asyncio
import itertools
import shutil
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from aitai.base.errors import AitaiError, JobError, NeedsUser, UsageError, explain
from aitai.base.files import append_line, full_disk, parse_json, sync_folder, write_json
from aitai.base.models import Frozen
from aitai.chat.messages import Policy
from aitai.families.family import Item
from aitai.families.scoring import Examples, Scores, evaluate, examples
from aitai.jobs.blame import is_the_jobs, result_of
from aitai.jobs.curves import progress_note
from aitai.jobs.job import JobSpec
from aitai.jobs.work import (
    CURVE,
    JOB,
    JOB_LOG,
    REMEASURE_ADVICE,
    TRAINED,
    WEIGHTS,
    ModelInfo,
    Order,
    Progress,
    Result,
    Training,
    TrainStep,
    Usage,
)
from aitai.plugins.run_plugins import RunPlugins
from aitai.worker import baseline_cache
from aitai.worker.metered_host import MeteredHost

_EXAMPLES_SEED = 1  # The worked examples in every prompt come from seed 0.


class Trained(Frozen):
    """How training ended. Once this is stored, the job is never trained again."""

    usage: Usage
    overlap: int
    error: str | None = None


class _Task:
    """One order, being carried out."""

    def __init__(
        self, order: Order, plugins: RunPlugins, report: Callable[[Progress], None]
    ) -> None:
        self._work, self._folder = order.work, order.folder
        self._plugins, self._report = plugins, report
        self.trained: Trained | None = None
        self.job_was_running = False

    def run(self) -> Result:
        work, plugins = self._work, self._plugins
        if work.revision is None:
            self._report(Progress(stage="starting", note=f"fetching {work.model}"))
        model = plugins.inner_trainer.describe(work.model, work.revision)
        scorer = plugins.inner_trainer.scorer()
        if work.scorer not in (None, scorer):
            raise NeedsUser(
                f"The run's baselines were scored with {work.scorer}, and this worker has "
                f"{scorer}. Scores wouldn't compare. {REMEASURE_ADVICE}"
            )
        family = plugins.family(work.family)
        key = baseline_cache.score_key(family, work.tier, self._hidden_items(), model, scorer)
        if work.key not in (None, key):
            raise NeedsUser(
                f"{work.family} or {work.model} has changed since the run measured its baselines. "
                f"Scores wouldn't compare. {REMEASURE_ADVICE}"
            )
        if work.kind == "train" and work.job is not None:
            self.trained = self._train_once(work.job, model)
            if self.trained.error:
                raise JobError(self.trained.error)

        shown = plugins.settings.evaluation.dev_items if work.split == "eval" else 0
        dev = list(itertools.islice(family.stream(work.tier, "dev", _EXAMPLES_SEED), shown))
        if work.kind == "baseline":
            dev_key = "examples/" + baseline_cache.score_key(family, work.tier, dev, model, scorer)
            scores = baseline_cache.recall(f"baselines/{key}", Scores)
            played = baseline_cache.recall(dev_key, Examples) if dev else Examples(played=())
            if scores is None or played is None:
                scores, played = self._score(model, None, dev, scores)
                baseline_cache.remember(f"baselines/{key}", scores)
                baseline_cache.remember(dev_key, played)
        else:
            scores, played = self._score(model, self._folder / WEIGHTS, dev)
        return Result(
            status="scored",
            model=model,
            scorer=scorer,
            key=key,
            scores=scores,
            examples=played.played,
        )

    def _hidden_items(self) -> list[Item]:
        """Made anew each time, so that none is held while the job's process runs."""
        work, plugins = self._work, self._plugins
        size = plugins.settings.evaluation.items
        family = plugins.family(work.family)
        return family.items(work.tier, work.split, size, plugins.evaluation_seed)

    def _train_once(self, job: JobSpec, model: ModelInfo) -> Trained:
        record = self._folder / TRAINED
        with FileLock(self._folder / ".lock"):  # A killed controller's worker may still be ending.
            if not record.exists():
                trained = self._train(job, model)
                sync_folder(self._folder / WEIGHTS)
                write_json(record, trained)
            return parse_json(record, Trained)

    def _train(self, job: JobSpec, model: ModelInfo) -> Trained:
        plugins, folder, limits = self._plugins, self._folder, self._plugins.limits
        tier = plugins.family(self._work.family).tier(self._work.tier)
        if self._work.confined:
            try:
                plugins.require_confinement("This job's code was not shipped with aitai")
            except UsageError as error:
                raise NeedsUser(f"On the worker's machine: {error}") from None
        # What a lost try left behind.
        for name in (CURVE, JOB_LOG):
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder / WEIGHTS, ignore_errors=True)
        usage, host, curve = Usage(), MeteredHost(limits.max_seconds), list[TrainStep]()

        def on_step(step: TrainStep) -> None:
            nonlocal usage
            usage = Usage(steps=step.step, tokens=step.tokens, seconds=host.seconds)
            append_line(folder / CURVE, step)
            curve.append(step)
            note = progress_note(curve)
            self._report(Progress(stage="training", done=step.step, total=step.steps, note=note))
            host.check_time()

        @contextmanager
        def preparing() -> Iterator[None]:
            self.job_was_running = False
            self._report(Progress(stage="starting", note="the trainer is starting"))
            with host.paused():
                yield
            self._enter(Progress(stage="training"))

        seed, log, failure = self._work.seed, folder / JOB_LOG, None
        self._enter(Progress(stage="training"))
        try:
            with plugins.job_format.host(
                folder / JOB, limits, plugins.sandbox, seed=seed, log=log
            ) as door:
                plugins.inner_trainer.train(
                    Training(
                        job=job,
                        model=model,
                        host=host.around(door),
                        limits=limits,
                        max_turns=tier.max_turns,
                        thinking=tier.thinking,
                        seed=seed,
                        weights=folder / WEIGHTS,
                        on_step=on_step,
                        preparing=preparing,
                    )
                )
        except Exception as error:
            if not is_the_jobs(error, job_was_running=self.job_was_running):
                raise
            if message := full_disk(None, folder, Path(tempfile.gettempdir())):
                raise NeedsUser(message) from None
            failure = explain(error)
        return Trained(usage=usage, overlap=host.overlap_with(self._hidden_items()), error=failure)

    def _score(
        self, model: ModelInfo, weights: Path | None, dev: list[Item], frozen: Scores | None = None
    ) -> tuple[Scores, Examples]:
        trainer, family = self._plugins.inner_trainer, self._plugins.family(self._work.family)
        counter, items = itertools.count(), self._hidden_items()

        def count() -> None:
            self._enter(Progress(stage="scoring", done=next(counter), total=len(items)))

        async def play(policy: Policy) -> tuple[Scores, Examples]:
            tier, limit = self._work.tier, trainer.concurrency
            scores = frozen or await evaluate(
                policy, family, tier, items, concurrency=limit, on_item=count
            )
            # Afterwards, since what shares a batch can change a score.
            return scores, await examples(policy, family, tier, dev)

        count()
        with trainer.policy(model, weights) as policy:
            return asyncio.run(play(policy))

    def _enter(self, progress: Progress) -> None:
        self.job_was_running = self._work.kind == "train"
        self._report(progress)


def carry_out(order: Order, plugins: RunPlugins, report: Callable[[Progress], None]) -> Result:
    """Any exception becomes a result, so that the worker lives on."""
    task = _Task(order, plugins, report)
    try:
        result = task.run()
    except Exception as error:
        if not isinstance(error, AitaiError):
            traceback.print_exc()
        disk = None if isinstance(error, JobError) else full_disk(error, order.folder)
        result = result_of(NeedsUser(disk) if disk else error, job_was_running=task.job_was_running)
        if result.status == "lost":
            return result
    if trained := task.trained:
        return result.model_copy(update={"usage": trained.usage, "overlap": trained.overlap})
    return result
