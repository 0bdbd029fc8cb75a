"""A run's own copy of its task's files, so that it goes on after the originals move or change.

`run.json` keeps the paths that the user gave. `in_run` turns them into those of the copy.
"""

import filecmp
import shutil
from pathlib import Path

from aitai.base.errors import AitaiError
from aitai.base.files import read_text, sync_folder
from aitai.families import repeatability, task_file
from aitai.families.neighbours import neighbours
from aitai.settings import RunSettings

FOLDER = "task"

_ITEMS_COMPARED = 8


def task_files(settings: RunSettings) -> dict[Path, Path]:
    """Each file that the settings' families need, by its place in a copy of them."""
    files = {}
    for name, path in settings.family_files.items():
        place = _place(name, path)
        files[place] = path
        if path.suffix.lower() == ".py":
            for file in neighbours(read_text(path), path.parent):
                files[place.parent / file] = path.parent / file
    if test := settings.task.test:
        files[_test_place(test)] = test
    return files


def with_task_in(settings: RunSettings, folder: Path) -> RunSettings:
    """The settings for a copy of `task_files` in `folder`."""
    files = {name: folder / _place(name, path) for name, path in settings.family_files.items()}
    task = settings.task
    if task.test:
        task = task.model_copy(update={"test": folder / _test_place(task.test)})
    return settings.model_copy(update={"family_files": files, "task": task})


def keep(root: Path, settings: RunSettings) -> str | None:
    """Copy the files into a new run. Returns a warning if it must depend on the originals."""
    folder = root / FOLDER
    for place, path in task_files(settings).items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / place)
    copies = with_task_in(settings, folder).family_files
    for name, path in settings.family_files.items():
        if path.suffix.lower() == ".py" and not _works_alike(
            path, copies[name], settings.tier_of(name)
        ):
            shutil.rmtree(folder)
            return (
                f"Warning: {path.name} reads files that couldn't be copied into the run. "
                "Leave it and them as they are until the run is exported."
            )
    if folder.exists():
        sync_folder(folder)
    return None


def in_run(settings: RunSettings, root: Path) -> RunSettings:
    """A run's stored settings, for its copy if it has one."""
    return with_task_in(settings, root / FOLDER) if (root / FOLDER).is_dir() else settings


def as_the_runs_own(given: RunSettings, own: RunSettings) -> RunSettings:
    """For a resumed run: a file that is named again counts as the run's copy if they are alike."""

    def chosen(path: Path, copy: Path | None) -> Path:
        return copy if copy and copy.is_file() and filecmp.cmp(path, copy, shallow=False) else path

    files = {n: chosen(path, own.family_files.get(n)) for n, path in given.family_files.items()}
    task = given.task
    if task.test:
        task = task.model_copy(update={"test": chosen(task.test, own.task.test)})
    return given.model_copy(update={"family_files": files, "task": task})


def _works_alike(original: Path, copy: Path, tier: str) -> bool:
    def behaviour(path: Path) -> object:
        family = task_file.load(path)
        opening = family.opening(tier)  # Its worked examples call the tools.
        return repeatability.of_tier(family, tier, _ITEMS_COMPARED), opening

    try:
        return behaviour(copy) == behaviour(original)
    except AitaiError:
        return False


def _place(name: str, path: Path) -> Path:
    return Path("families", name, path.name)


def _test_place(path: Path) -> Path:
    return Path("test", path.name)
