"""A guess at how fast the engine trains a model on this machine, for sizing a run before it."""

import contextlib
import platform
import re
import time
from pathlib import Path

import aitai
from aitai_torch_engine.settings import EngineSettings

# Forwards, and backwards through the activations only: a LoRA needs no gradient of the weights.
_FLOPS_PER_PARAMETER = 4
_SHARE_OF_PEAK = 0.4
_THREAD_SCALING = 0.8  # Twice the threads are 2 ** 0.8 times as fast.
_MOST_THREADS = 16
# Nothing has been measured on an accelerator. These are meant to be too low.
_ACCELERATOR_FLOPS = {"cuda": 2e12, "mps": 3e11}
_ROWS, _INNER, _OUTER = 256, 576, 1536


def tokens_a_second(model: str, settings: EngineSettings) -> float | None:
    parameters = _parameters(model)
    if parameters is None:
        return None
    import torch

    from aitai_torch_engine.models import hardware

    device, dtype = hardware(settings)
    if device in _ACCELERATOR_FLOPS:
        flops = _ACCELERATOR_FLOPS[device]
    else:
        threads = min(torch.get_num_threads(), _MOST_THREADS)
        flops = _remembered_peak(dtype) * threads**_THREAD_SCALING * _SHARE_OF_PEAK
    return flops / (_FLOPS_PER_PARAMETER * parameters)


def _parameters(model: str) -> float | None:
    """From a folder's weights, or from a name such as SmolLM2-135M."""
    if Path(model).is_dir():
        import aitai_hub
        from aitai_torch_engine.settings import ARCHITECTURES

        return aitai_hub.describe(model, None, ARCHITECTURES).parameters
    found = re.search(r"(?i)(\d+(?:\.\d+)?)([MB])\b", model)
    return float(found[1]) * (1e6 if found[2] in "mM" else 1e9) if found else None


def _remembered_peak(dtype: str) -> float:
    """Measured once for a machine, so that one seed gives one run there."""
    path = aitai.cache_folder() / "pace" / f"{platform.node()}-{dtype}"
    with contextlib.suppress(OSError, ValueError):
        return float(path.read_text())
    peak = _peak(dtype)
    with contextlib.suppress(OSError):
        aitai.write_text(path, str(peak))
    return peak


def _peak(dtype: str) -> float:
    """One thread's best of many short products, which other programs hardly disturb."""
    import torch

    inputs = torch.ones(_ROWS, _INNER, dtype=getattr(torch, dtype))
    weights = torch.ones(_OUTER, _INNER, dtype=inputs.dtype)
    threads, seconds = torch.get_num_threads(), []
    torch.set_num_threads(1)
    try:
        for _ in range(100):
            started = time.perf_counter()
            torch.nn.functional.linear(inputs, weights)
            seconds.append(time.perf_counter() - started)
    finally:
        torch.set_num_threads(threads)
    return 2 * _ROWS * _INNER * _OUTER / min(seconds)
