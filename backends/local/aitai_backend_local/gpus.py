"""Deals this machine's GPUs out to its workers."""

import os
import subprocess
from collections import Counter
from collections.abc import Sequence


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in map(str.strip, chosen.split(",")) if name not in ("", "-1")]
    query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True, timeout=60).split()
    except (OSError, subprocess.SubprocessError):
        return []


class GpuShares:
    """Workers share a GPU only when there are too few for each to have its own."""

    def __init__(self, gpus: Sequence[str], each: int) -> None:
        starts = range(0, len(gpus) - each + 1, each)
        self._shares = [",".join(gpus[start : start + each]) for start in starts]
        self._users: Counter[str] = Counter()

    def take(self) -> str | None:
        """A value for CUDA_VISIBLE_DEVICES, or None if there aren't enough GPUs for one worker."""
        if not self._shares:
            return None
        share = min(self._shares, key=self._users.__getitem__)
        self._users[share] += 1
        return share

    def give_back(self, share: str) -> None:
        self._users[share] -= 1
