"""One run for each of several seeds, side by side in a folder, and one report on them all."""

from collections.abc import Callable, Sequence
from pathlib import Path

from aitai.base.errors import UsageError
from aitai.controller import launch
from aitai.controller.observer import Observer
from aitai.plugins.run_plugins import RunPlugins
from aitai.settings import RunSettings
from aitai.store.run_folder import RunFolder

Start = Callable[[RunSettings, Path], RunFolder]


def each_seed(
    settings: RunSettings,
    seeds: Sequence[int],
    out: str | Path | None = None,
    observer: Observer | None = None,
    *,
    start: Start,
    resume: bool = False,
) -> list[RunFolder]:
    """The seeds run one after another, in `out/seed-N`, each with its share of `max_usd`.

    With `resume`, those that have a run go on with its own settings, and the rest start.
    """
    if len(set(seeds)) < len(seeds):
        raise UsageError("A seed is given twice. It would give the same run again.")
    root, observer = Path(out or launch.new_run_path()), observer or Observer()
    places = {seed: root / f"seed-{seed}" for seed in seeds}
    begun = {seed for seed, place in places.items() if resume and (place / "run.json").exists()}
    for seed in places.keys() - begun:
        RunFolder.check_free(places[seed])
    share = None if settings.max_usd is None else settings.max_usd / len(seeds)
    runs = []
    for seed, place in places.items():
        if seed not in begun:
            runs.append(start(settings.model_copy(update={"seed": seed, "max_usd": share}), place))
            continue
        own = RunFolder.open(place).info.settings
        capped = None if share is None else own.model_copy(update={"max_usd": share})
        runs.append(launch.resume(place, capped, observer))
    launch.report(RunPlugins(settings), observer, lambda each: each.write_together(runs, root))
    return runs
