"""The copy of a job that its code runs in, and may write to."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def scratch_copy(job: Path) -> Iterator[Path]:
    """The copy's parent is a private folder too, out of the job's reach."""
    scratch = Path(tempfile.mkdtemp(prefix="aitai-job-")).resolve()
    try:
        # Compiled files could hold other code than the source that was checked.
        skip = shutil.ignore_patterns("__pycache__")
        yield shutil.copytree(job, scratch / "job", ignore=skip, ignore_dangling_symlinks=True)
    finally:
        try:
            shutil.rmtree(scratch)
        except (OSError, RecursionError):
            # Job code can leave folders that are locked, or nested deeper than rmtree goes.
            for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
                subprocess.run([*command, scratch], capture_output=True, check=False)
