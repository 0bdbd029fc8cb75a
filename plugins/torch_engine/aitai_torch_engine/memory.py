"""Hands freed memory back, since the agent and a job's model take turns on one machine."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_LAYERS_BETWEEN_TRIMS = 5


def release() -> None:
    """glibc keeps what tensors have freed: over a gigabyte after a backward pass on a CPU."""
    gc.collect()
    _trim()


@contextmanager
def releasing(model: Any) -> Iterator[None]:
    """Do so during passes that recompute activations, whose freed blocks glibc seldom reuses."""
    layers = model.get_decoder().layers if model.device.type == "cpu" else []
    with ExitStack() as hooks:
        for layer in layers[::_LAYERS_BETWEEN_TRIMS]:
            hooks.enter_context(layer.register_forward_hook(_trim_both_ways))
        yield


def _trim_both_ways(layer: Any, inputs: Any, output: Any) -> None:
    if layer.training:
        _trim()
        output.register_hook(lambda gradient: _trim())


def _trim() -> None:
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
