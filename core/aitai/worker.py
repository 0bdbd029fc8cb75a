"""The one program that every backend runs: `python -m aitai.worker`.

It reads an `Order` from each line of its input, and writes `Report`s as lines of its output.
"""

import asyncio
import itertools
import os
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from aitai import baseline_cache
from aitai.errors import AitaiError, JobError, explain
from aitai.evaluation import Scores, evaluate
from aitai.family import Item
from aitai.files import append_line
from aitai.jobs import JobSpec
from aitai.setup import Setup
from aitai.work import (
    CURVE,
    JOB,
    JOB_LOG,
    WEIGHTS,
    ModelInfo,
    Order,
    Progress,
    Report,
    Result,
    Training,
    TrainStep,
    Usage,
)


class _Task:
    """One order, being carried out."""

    def __init__(self, order: Order, setup: Setup, report: Callable[[Progress], None]) -> None:
        self._work, self._folder, self._setup, self._report = (
            order.work,
            order.folder,
            setup,
            report,
        )
        self.usage: Usage | None = None

    def run(self) -> Result:
        work, setup = self._work, self._setup
        if work.revision is None:
            self._report(Progress(stage="starting", note=f"fetching {work.model}"))
        model = setup.inner_trainer.describe(work.model, work.revision)
        if work.kind == "train" and work.job is not None:
            self._train(work.job, model)

        # The hidden items are made only now, when the job's process is gone.
        family = setup.registry.family(work.family)
        size = setup.settings.evaluation.items
        items = family.items(work.tier, work.split, size, setup.evaluation_seed)
        scorer = setup.inner_trainer.scorer()
        key = baseline_cache.score_key(family, work.tier, items, model, scorer)
        if work.kind == "baseline":
            scores = baseline_cache.recall(key)
            if scores is None:
                scores = self._score(model, None, items)
                baseline_cache.remember(key, scores)
        else:
            scores = self._score(model, self._folder / WEIGHTS, items)
        return Result(
            status="scored", model=model, scorer=scorer, key=key, scores=scores, usage=self.usage
        )

    def _train(self, job: JobSpec, model: ModelInfo) -> None:
        setup, folder, limits = self._setup, self._folder, self._setup.limits
        tier = setup.registry.family(self._work.family).tier(self._work.tier)
        # What a lost try left behind.
        (folder / CURVE).unlink(missing_ok=True)
        shutil.rmtree(folder / WEIGHTS, ignore_errors=True)
        self.usage = Usage()

        def on_step(step: TrainStep) -> None:
            seconds = time.monotonic() - started
            self.usage = Usage(steps=step.step, tokens=step.tokens, seconds=seconds)
            append_line(folder / CURVE, step)
            note = f"rubric {step.reward:.2f}"
            self._report(Progress(stage="training", done=step.step, total=step.steps, note=note))
            if seconds > limits.max_seconds:
                raise JobError(f"Training took more than its cap of {limits.max_seconds:g} s.")

        seed, log = self._work.seed, folder / JOB_LOG
        with setup.job_format.host(folder / JOB, limits, setup.sandbox, seed=seed, log=log) as host:
            self._report(Progress(stage="training"))
            started = time.monotonic()
            setup.inner_trainer.train(
                Training(
                    job=job,
                    model=model,
                    host=host,
                    limits=limits,
                    max_turns=tier.max_turns,
                    thinking=tier.thinking,
                    seed=seed,
                    weights=folder / WEIGHTS,
                    on_step=on_step,
                )
            )

    def _score(self, model: ModelInfo, weights: Path | None, items: list[Item]) -> Scores:
        trainer, family = self._setup.inner_trainer, self._setup.registry.family(self._work.family)
        counter = itertools.count()

        def count() -> None:
            self._report(Progress(stage="scoring", done=next(counter), total=len(items)))

        with trainer.policy(model, weights) as policy:
            count()
            tier, limit = self._work.tier, trainer.concurrency
            return asyncio.run(
                evaluate(policy, family, tier, items, concurrency=limit, on_item=count)
            )


def carry_out(order: Order, setup: Setup, report: Callable[[Progress], None]) -> Result:
    """The job's faults are `crashed`. Everything else is ours, and `lost`."""
    task = _Task(order, setup, report)
    is_baseline = order.work.kind == "baseline"
    try:
        return task.run()
    except JobError as error:
        return Result(status="crashed", error=str(error), usage=task.usage)
    except AitaiError as error:
        # Before the first job, this is a wrong name or setting. After it, it may pass.
        return Result(status="lost", error=str(error), retry=not is_baseline)
    except Exception as error:
        traceback.print_exc()
        return Result(status="lost", error=explain(error), retry=True)


def main() -> None:
    # Libraries print. Only reports may reach the real output.
    output = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    # Unwinding ends the job's processes and removes their scratch folder.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))

    def send(report: Report) -> None:
        print(report.model_dump_json(), file=output, flush=True)

    setup = None
    for line in sys.stdin.buffer:
        order = Order.model_validate_json(line)
        if setup is None or setup.settings != order.settings:
            setup = Setup(order.settings)
        send(Report(result=carry_out(order, setup, lambda p: send(Report(progress=p)))))


if __name__ == "__main__":
    main()
