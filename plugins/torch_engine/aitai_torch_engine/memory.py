"""Hands freed memory back, since the agent and a job's model take turns on one machine."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

_LAYERS_BETWEEN_TRIMS = 5
_LARGE_BYTES = 10**9


def trim() -> None:
    """glibc keeps what tensors have freed: over a gigabyte after a backward pass on a CPU."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


def release() -> None:
    """Also collect what only refers to itself, such as a model that was dropped."""
    gc.collect()
    trim()


@contextmanager
def trimming(model: Any) -> Iterator[None]:
    """Trim every few layers, forward and backward, since glibc seldom reuses a pass's blocks."""
    layers = model.get_decoder().layers if model.device.type == "cpu" else []
    with ExitStack() as hooks:
        for layer in layers[::_LAYERS_BETWEEN_TRIMS]:
            hooks.enter_context(layer.register_forward_hook(_trim_both_ways))
        yield


@contextmanager
def trimming_if_large(model: Any) -> Iterator[None]:
    """A small model trims only afterwards: a pass then takes a fifth less time, and 0.5 GB more."""
    large = model.num_parameters() * model.dtype.itemsize > _LARGE_BYTES
    with trimming(model) if large else nullcontext():
        yield
    trim()


def _trim_both_ways(layer: Any, inputs: Any, output: Any) -> None:
    trim()
    output.register_hook(lambda gradient: trim())
