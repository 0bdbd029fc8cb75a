"""Where everything in a run is kept. docs/run-folder.md describes each file."""

import fcntl
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from aitai.chat import Message
from aitai.errors import AitaiError, UsageError, closest, explain
from aitai.files import append_line, require_empty, write_json
from aitai.records import FORMAT_VERSION, Baseline, EpisodeRecord, RunInfo, StepRecord
from aitai.work import CURVE, Progress, Result, TrainStep
from aitai.work_queue import WorkQueue

M = TypeVar("M", bound=BaseModel)

RunState = Literal["running", "finished", "stopped"]


class RunFolder:
    def __init__(self, root: str | Path) -> None:
        self.root = Path(root).absolute()
        self.queue = WorkQueue(self.root / "queue")
        self.worker_log = self.root / "worker.log"

    @classmethod
    def open(cls, root: str | Path) -> "RunFolder":
        """A run that exists, in a format that this release reads."""
        folder = cls(root)
        if not (folder.root / "run.json").is_file():
            inside = sorted(path.parent for path in Path(root).glob("*/run.json"))
            hint = f" Did you mean {inside[-1]}?" if inside else ""
            raise UsageError(f"{root} is not a run: it has no run.json.{hint}")
        _ = folder.info
        return folder

    @classmethod
    @contextmanager
    def create(cls, root: str | Path, info: RunInfo) -> Iterator["RunFolder"]:
        """A new run, locked while it goes on.

        If it ends before its first episode, it is taken away, so that the same command can be
        given again once the cause is put right.
        """
        folder, existed = cls(root), Path(root).exists()
        cls.check_free(Path(root))
        try:
            folder.root.mkdir(parents=True, exist_ok=True)
            lock = (folder.root / ".lock").open("x")
        except OSError as error:
            raise UsageError(f"Can't start a run in {root}: {error.strerror}.") from None
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                write_json(folder.root / "run.json", info)
                yield folder
            except BaseException as error:
                if (folder.root / "episodes").exists():
                    interrupted = isinstance(error, KeyboardInterrupt)
                    with suppress(OSError):
                        folder.update_info(error="interrupted" if interrupted else explain(error))
                else:
                    folder._clear(keep_root=existed)
                raise

    @staticmethod
    def check_free(root: Path) -> None:
        if (root / "run.json").exists():
            raise UsageError(
                f"{root} already holds a run, and it was left as it is. "
                f"Give another --out, or look at it with `aitai status {root}`."
            )
        require_empty(root)

    @property
    def info(self) -> RunInfo:
        path = self.root / "run.json"
        try:
            values = json.loads(path.read_bytes())
            if values["format_version"] > FORMAT_VERSION:
                raise UsageError(
                    f"{path} has format {values['format_version']}, and this aitai reads up to "
                    f"{FORMAT_VERSION}. Upgrade aitai."
                )
            return RunInfo.model_validate(values)
        except (ValueError, KeyError, TypeError):
            raise UsageError(f"{path} is damaged, or isn't aitai's.") from None

    def update_info(self, **changes: Any) -> None:
        write_json(self.root / "run.json", self.info.model_copy(update=changes))

    @property
    def state(self) -> RunState:
        with suppress(FileNotFoundError), (self.root / ".lock").open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return "running"
        return "finished" if len(self.steps()) >= self.info.settings.steps else "stopped"

    def episode_folder(self, episode: str) -> Path:
        return self.root / "episodes" / episode

    def checkpoint(self, step: int) -> Path:
        """The agent after a step. Step 0 is the agent as it started."""
        return self.root / "checkpoints" / f"step-{step:04d}"

    def episodes(self) -> list[EpisodeRecord]:
        return sorted(_read_lines(self.root / "episodes.jsonl", EpisodeRecord), key=lambda e: e.id)

    def steps(self) -> list[StepRecord]:
        return _read_lines(self.root / "steps.jsonl", StepRecord)

    def baselines(self) -> list[Baseline]:
        return _read_lines(self.root / "baselines.jsonl", Baseline)

    def transcript(self, episode: str) -> list[Message]:
        return _read_lines(self.episode_folder(episode) / "transcript.jsonl", Message)

    def curve(self, episode: str) -> list[TrainStep]:
        return _read_lines(self.episode_folder(episode) / CURVE, TrainStep)

    def in_progress(self) -> dict[str, Progress]:
        found = {}
        for path in sorted(self.root.glob("episodes/*/progress.json")):
            with suppress(FileNotFoundError):
                found[path.parent.name] = Progress.model_validate_json(path.read_bytes())
        return found

    def require_episode(self, episode: str) -> None:
        known = sorted(path.name for path in self.root.glob("episodes/*"))
        if episode not in known:
            guess = closest(episode, known)
            hint = f"Did you mean '{guess}'?" if guess else "`aitai status` lists its episodes."
            raise UsageError(f"The run has no episode '{episode}'. {hint}")

    def add_baseline(self, baseline: Baseline) -> None:
        append_line(self.root / "baselines.jsonl", baseline)

    def add_message(self, episode: str, message: Message) -> None:
        append_line(self.episode_folder(episode) / "transcript.jsonl", message, brief=True)

    def set_progress(self, episode: str, progress: Progress) -> None:
        write_json(self.episode_folder(episode) / "progress.json", progress)

    def add_episode(self, record: EpisodeRecord, result: Result | None) -> None:
        if result:
            write_json(self.episode_folder(record.id) / "result.json", result)
        append_line(self.root / "episodes.jsonl", record)
        (self.episode_folder(record.id) / "progress.json").unlink(missing_ok=True)

    def add_step(self, record: StepRecord) -> None:
        append_line(self.root / "steps.jsonl", record)

    def _clear(self, *, keep_root: bool) -> None:
        for name in ("queue", "checkpoints"):
            shutil.rmtree(self.root / name, ignore_errors=True)
        for name in ("run.json", "baselines.jsonl", self.worker_log.name, ".lock"):
            (self.root / name).unlink(missing_ok=True)
        if not keep_root:
            with suppress(OSError):
                self.root.rmdir()


def _read_lines(path: Path, model: type[M]) -> list[M]:
    """A last line with no line end may still be being written, so it counts only if it's whole."""
    lines = path.read_bytes().removeprefix(b"\xef\xbb\xbf").split(b"\n") if path.exists() else []
    records = []
    for number, line in enumerate(lines, start=1):
        try:
            records += [model.model_validate_json(line)] if line.strip() else []
        except ValidationError:
            if number < len(lines):
                raise AitaiError(f"{path}, line {number}, is damaged.") from None
    return records
