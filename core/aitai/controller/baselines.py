"""A run's untrained scores. Each is measured once, on a worker, and then read from the folder."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from aitai.base.concurrency import map_concurrently
from aitai.base.errors import AitaiError
from aitai.controller.observer import Observer
from aitai.families.family import Split
from aitai.families.floor import Shortcut, best_shortcut
from aitai.jobs.work import Work
from aitai.plugins.run_plugins import RunPlugins
from aitai.pool.pool import Pool
from aitai.store.records import Baseline, floor_of
from aitai.store.run_folder import RunFolder

_HARD, _EASY = 0.05, 0.9


class Baselines:
    def __init__(
        self, plugins: RunPlugins, folder: RunFolder, pool: Pool, observer: Observer
    ) -> None:
        self._plugins, self._folder, self._pool, self._observer = plugins, folder, pool, observer
        self._known: dict[str, dict[str, Baseline]] = defaultdict(dict)
        self._measuring: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        for baseline in folder.baselines():
            self._known[baseline.family][baseline.model.name] = baseline

    def of(self, family: str) -> dict[str, Baseline]:
        """The family's baselines that are known so far, by the model's name."""
        return self._known[family]

    async def measure(self, families: Sequence[str]) -> list[Baseline]:
        """The families' baselines. Each is measured once, even if several episodes ask at once."""
        found = await map_concurrently(self._of_family, families)
        return [baseline for baselines in found for baseline in baselines]

    async def shortcut(self, name: str, split: Split) -> Shortcut | None:
        """The best way to score on a hidden set with no model. None if the run has no floor."""
        plugins, family = self._plugins, self._plugins.family(name)
        if not plugins.settings.evaluation.floor:
            return None
        tier = plugins.settings.tier_of(name)
        return await asyncio.to_thread(
            lambda: best_shortcut(family, tier, plugins.hidden_items(family, split))
        )

    async def _of_family(self, family: str) -> list[Baseline]:
        async with self._measuring[family]:
            models, known = self._plugins.limits.models, self._known[family]
            missing = [pair for pair in enumerate(models, 1) if pair[1] not in known]
            if missing:
                is_new = not known
                shortcut = await self.shortcut(family, self._plugins.settings.evaluation.split)
                await map_concurrently(lambda pair: self._measure(family, *pair, shortcut), missing)
                if is_new:
                    self._warn_if_extreme(family)
            return [known[model] for model in models]

    async def _measure(
        self, family: str, number: int, model: str, shortcut: Shortcut | None
    ) -> Baseline:
        # A run keeps to one revision and one scorer, however late a family first comes up.
        earlier = next((each[model] for each in self._known.values() if model in each), None)
        settings = self._plugins.settings
        work = Work(
            id=f"baseline-{family}-{number}",
            kind="baseline",
            folder=".",
            family=family,
            tier=settings.tier_of(family),
            model=model,
            revision=earlier.model.revision if earlier else None,
            scorer=earlier.scorer if earlier else None,
            split=settings.evaluation.split,
        )
        result = await self._pool.submit(work)
        if result.scores is None:
            raise AitaiError(result.error or f"The baseline of {model} was lost.")
        measured = result.model_dump(include={"model", "scorer", "key", "scores", "examples"})
        measured |= {"shortcut": shortcut, "replayed": self._plugins.backend.replays}
        baseline = Baseline(family=family, tier=work.tier, **measured)
        self._known[family][model] = baseline
        self._folder.note_model(baseline.model)
        self._folder.add_baseline(baseline)
        self._observer.on_baseline(work.id, baseline)
        return baseline

    def _warn_if_extreme(self, family: str) -> None:
        best = max(baseline.scores.accuracy.value for baseline in self._known[family].values())
        floor = fmean(floor_of(self._known[family].values()))
        # RL needs a success to learn from, and a supervised stage doesn't. A workflow trains no
        # agent, so its jobs need not differ.
        shown_how = "supervised" in self._plugins.limits.stages
        if (shown_how or best >= _HARD) and (floor <= _EASY or self._plugins.workflow):
            return
        kind, other = ("easy", "harder") if floor > _EASY else ("hard", "easier")
        score = (
            f"its floor is {floor:.2f}"
            if floor > _EASY
            else f"the best untrained model scores {best:.2f}"
        )
        self._observer.on_warning(
            f"Warning: {family} may be too {kind}: {score}, so jobs may not differ. "
            f"Consider a tier that is {other}."
        )
