"""An imitation run. Each of its steps is one pass over the lessons, and ends in a checkpoint."""

import math
import random
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from pydantic import Field

import aitai
from aitai import (
    Controller,
    Demonstration,
    Progress,
    RunFolder,
    RunSettings,
    UsageError,
    Workflow,
    derive_seed,
    terminal,
)
from aitai_imitation.lesson import lessons_of


class Imitate(Workflow):
    """Trains the agent on other agents' episodes, by cross-entropy on their replies."""

    name = "imitate"
    plays_episodes = False

    class Settings(aitai.Settings):
        lr: float = Field(default=1e-3, gt=0)
        """The first update's learning rate. It falls in a straight line over the whole run."""
        batch_size: int = Field(default=4, ge=1)
        """Episodes in one update."""

    settings: Settings

    def describe(self, settings: RunSettings) -> str:
        return f"{terminal.formats.counted(settings.steps, 'pass', 'passes')} over the lessons"

    async def play(self, controller: Controller) -> None:
        everything = [lesson.conversation for lesson in lessons_of(controller.folder)]
        if not everything:
            raise UsageError("This run has no lessons. `aitai imitate` starts one that has.")
        async with controller.plugins.outer_trainer.student(controller) as student:
            lessons = [lesson for lesson in everything if student.fits(lesson)]
            if not lessons:
                raise UsageError(
                    "No episode fits the student's context, episode.max_reply_tokens and "
                    "episode.max_tokens. Take shorter episodes or a larger model, or raise those."
                )
            size, passes = self.settings.batch_size, controller.settings.steps
            batches = math.ceil(len(lessons) / size)
            for step in controller.steps:
                rng = random.Random(derive_seed(controller.seed, "lessons", step))
                order, losses = _shuffled(lessons, rng), list[float]()
                for n in range(batches):
                    lr = self.settings.lr * (1 - ((step - 1) * batches + n) / (passes * batches))
                    losses.append(await student.learn(order[n * size : (n + 1) * size], lr))
                    note = f"loss {losses[-1]:.3f}"
                    progress = Progress(stage="training", done=n + 1, total=batches, note=note)
                    controller.progress(f"pass {step}", progress)
                controller.progress(f"pass {step}", Progress(stage="done"))
                await student.save(step)
                metrics = {"loss": fmean(losses), "lessons": len(lessons)}
                controller.end_step(step, controller.folder.checkpoint(step), metrics)

    def results(self, run: RunFolder) -> dict[str, Any]:
        lessons, steps = lessons_of(run), run.steps()
        return {
            "imitation": {
                "lessons": len(lessons),
                "rewritten": sum(lesson.turns == "rewritten" for lesson in lessons),
                "too_long": len(lessons) - int(steps[0].metrics["lessons"]) if steps else None,
                "teachers": Counter(lesson.agent or "given jobs" for lesson in lessons),
                "families": Counter(lesson.family for lesson in lessons),
                "losses": [step.metrics["loss"] for step in steps],
            }
        }

    def show(self, run: RunFolder) -> None:
        found, counted = self.results(run)["imitation"], terminal.formats.counted
        families = counted(len(found["families"]), "family", "families")
        teachers = ", ".join(found["teachers"])
        episodes = counted(found["lessons"], "episode")
        terminal.echo(f"It imitates {episodes} of {teachers}, on {families}.")
        if found["rewritten"]:
            terminal.echo(f"In {found['rewritten']}, it writes the teacher's job in one go.")
        if found["too_long"]:
            terminal.echo(f"Left out as too long for the student: {found['too_long']}.", "yellow")
        if found["losses"]:
            terminal.echo(f"Loss by pass: {', '.join(f'{loss:.3f}' for loss in found['losses'])}.")
        if run.finished:
            place = shlex.quote(terminal.formats.path(run.root))
            terminal.echo(f"Measure it: aitai eval {place} --checkpoint {len(found['losses'])}")
            terminal.echo(f"Train it on by RL: aitai run --from {place} --steps 10")


def _shuffled(lessons: Sequence[Demonstration], rng: random.Random) -> list[Demonstration]:
    """Those with one brief stay together, since a batch computes what they share only once."""
    by_brief: dict[object, list[Demonstration]] = defaultdict(list)
    for lesson in rng.sample(lessons, len(lessons)):
        by_brief[lesson.prompt].append(lesson)
    return [lesson for group in by_brief.values() for lesson in group]
