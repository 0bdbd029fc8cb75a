"""Hands freed memory back, since the agent and a job's model take turns on one machine."""

import ctypes
import gc


def release() -> None:
    """glibc keeps what tensors have freed: over a gigabyte after a backward pass on a CPU."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
