"""Opens a run that was packed as a zip archive."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from aitai import AitaiError, RunFolder, UsageError

MAX_BYTES = 2 * 2**30
"""Of an archive's files, once they are unpacked."""
MAX_FILES = 500_000

_ENTRY_START = b"PK\x01\x02"
# With other methods, zipfile unpacks a whole block into memory, whatever size the file declares.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
# RuntimeError is zipfile's word for a file that needs a password, and ValueError for a bad offset.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


@contextmanager
def unpacked(archive: Path) -> Iterator[RunFolder]:
    """The archive's run, in a temporary folder that is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="aitai-report-") as temporary:
        target = Path(temporary, archive.name.removesuffix(".zip").strip(".") or "run")
        try:
            with zipfile.ZipFile(archive) as packed:
                _check(archive, packed.infolist())
                root = _root(archive, packed.namelist())
                packed.extractall(target)
        except _DAMAGE as error:
            raise UsageError(f"{archive} is damaged, or isn't a zip archive: {error}.") from None
        except OSError as error:
            raise UsageError(f"Can't unpack {archive}: {error.strerror}.") from None
        try:
            yield RunFolder.open(target / root)
        except AitaiError as error:
            # The temporary folder is about to go, so the message names the archive in its place.
            error.args = (str(error).replace(str(target), str(archive)),)
            raise


def _check(archive: Path, files: list[zipfile.ZipInfo]) -> None:
    """zipfile never writes more of a file than its declared size, and makes no links."""
    size = sum(file.file_size for file in files)
    if size > MAX_BYTES or len(files) > MAX_FILES:
        raise UsageError(
            f"{archive} would unpack to {len(files):,} files and {size:,} bytes, and the limits "
            f"are {MAX_FILES:,} and {MAX_BYTES:,}. Unpack it yourself, and give the folder."
        )
    for file in files:
        # A damaged length makes zipfile read the next entries as part of this one, and lose them.
        if _ENTRY_START in file.orig_filename.encode() + file.extra + file.comment:
            raise zipfile.BadZipFile("its list of files is broken")
        path = PurePosixPath(file.filename)
        if path.is_absolute() or ".." in path.parts:
            raise UsageError(f"{archive} has a path that leads out of it: {file.filename!r}.")
        if file.compress_type not in _METHODS:
            raise UsageError(
                f"{archive} isn't compressed by zip's usual method, deflate. "
                "Unpack it yourself, and give the folder."
            )


def _root(archive: Path, names: list[str]) -> PurePosixPath:
    """The folder of the outermost run.json. Those further in are its evaluations'."""
    runs = {path.parent for path in map(PurePosixPath, names) if path.name == "run.json"}
    outermost = sorted(run for run in runs if runs.isdisjoint(run.parents))
    if not outermost:
        raise UsageError(f"{archive} holds no run: it has no run.json.")
    if len(outermost) > 1:
        raise UsageError(
            f"{archive} holds {len(outermost)} runs, such as {outermost[0]} and {outermost[1]}. "
            "Pack each by itself, or unpack it and give the folders."
        )
    return outermost[0]
