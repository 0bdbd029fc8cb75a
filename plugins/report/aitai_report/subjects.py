"""Opens what a user names, a folder or an archive, with the runs that belong to it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from aitai import AitaiError, RunFolder, UsageError
from aitai_answers import Predictions
from aitai_report import archive
from aitai_report.reading import Played, Run
from aitai_teach import TeachVerdict, teach_verdict


@dataclass(frozen=True)
class Subject:
    """One of the runs that a report is about."""

    name: str
    given: Path
    """Its folder or archive, as the user wrote it."""
    packed: bool
    chain: Sequence[Run]
    """The runs that it was started from, oldest first, and then the run itself."""
    evaluations: Sequence[tuple[Run, Run]]
    """Each `aitai eval` of those runs that is still there, after the run that it evaluated."""

    @property
    def run(self) -> Run:
        return self.chain[-1]

    @property
    def runs(self) -> list[Run]:
        return [*self.chain, *(evaluation for _, evaluation in self.evaluations)]

    @property
    def agent(self) -> str:
        """A `teach` run names one in its settings, but may never have called on it."""
        info = self.run.info
        is_idle = info.kind == "teach" and not any(each.record.agent for each in self.episodes)
        return "" if is_idle else info.settings.agent

    @property
    def unconfined(self) -> int:
        """How many episodes had an agent that could have read the hidden items."""
        return sum(each.record.unconfined for run in self.runs for each in run.played)

    @property
    def replayed(self) -> int:
        """How many episodes got the results of a recorded job."""
        return sum(each.record.replayed for run in self.runs for each in run.played)

    @cached_property
    def verdict(self) -> TeachVerdict | None:
        """Only a finished `teach` run has one."""
        return teach_verdict(self.run.folder)

    @cached_property
    def predictions(self) -> Predictions | None:
        """A finished `teach` run's answers to its test rows."""
        return Predictions.read(self.run.folder) if self.verdict else None

    @cached_property
    def training(self) -> list[Played]:
        return [each for run in self.chain for each in run.played if not each.record.evaluation]

    @cached_property
    def held_out(self) -> list[Played]:
        return [each for run in self.runs for each in run.played if each.record.evaluation]

    @cached_property
    def episodes(self) -> list[Played]:
        """The run's own and those of its evaluations, without those of earlier runs."""
        own = [evaluation for source, evaluation in self.evaluations if source is self.run]
        return [each for run in (self.run, *own) for each in run.played]


@contextmanager
def opened(places: Sequence[str | Path]) -> Iterator[list[Subject]]:
    """A place that is given twice counts once."""
    paths = list({Path(place).resolve(): Path(place) for place in places}.values())
    with ExitStack() as stack:
        folders = [_open(path, stack) for path in paths]
        names = [folder.root.resolve().name for folder in folders]
        if len(set(names)) < len(names):
            names = [str(path) for path in paths]
        yield [_subject(*each) for each in zip(names, paths, folders, strict=True)]


def _open(path: Path, stack: ExitStack) -> RunFolder:
    if path.is_file():
        return stack.enter_context(archive.unpacked(path))
    if not path.exists() and Path(f"{path}.zip").is_file():
        raise UsageError(f"{path} doesn't exist. Did you mean {path}.zip?")
    return RunFolder.open(path)


def _subject(name: str, path: Path, folder: RunFolder) -> Subject:
    # An archive may be anyone's, so the paths in its records may not lead to the reader's files.
    packed = path.is_file()
    chain = [Run(folder)] if packed else _lineage(folder)
    if folder.info.kind != "train":
        chain = chain[-1:]  # It uses an earlier run's agent, but doesn't continue its training.
    evaluations = []
    for run in chain:
        for note in dict.fromkeys(note.folder for note in run.folder.evaluations()):
            place = (run.folder.root / note).resolve()
            if packed and not place.is_relative_to(folder.root.resolve()):
                continue
            with suppress(AitaiError):  # The page warns of an evaluation that can't be opened.
                evaluations.append((run, Run(RunFolder.open(place), run.offset)))
    return Subject(name, path, packed, chain, evaluations)


def _lineage(folder: RunFolder) -> list[Run]:
    """The run after those that it was started from, as far back as they can be found."""
    folders = [folder]
    while earlier := folders[0].info.settings.earlier_run:
        # Runs that were moved together are still side by side.
        places = (earlier, folders[0].root.parent / earlier.name)
        found = next((place for place in places if (place / "run.json").exists()), None)
        if found is None or found.resolve() in [each.root.resolve() for each in folders]:
            break
        folders.insert(0, RunFolder.open(found))
    runs, offset = [], 0
    for each in folders:
        runs.append(Run(each, offset))
        if each.info.kind == "train":  # The passes of an imitation are no steps of RL.
            offset += len(each.steps())
    return runs
