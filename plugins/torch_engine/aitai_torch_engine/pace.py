"""A guess at how fast the engine trains a model on this machine, for sizing a run before it."""

import re
from pathlib import Path

from aitai_torch_engine.settings import EngineSettings

# Forwards, and backwards through the activations only: a LoRA needs no gradient of the weights.
_FLOPS_PER_PARAMETER = 4
_SHARE_OF_PEAK = 0.4
_THREAD_SCALING = 0.8  # Twice the threads are 2 ** 0.8 times as fast.
_MOST_THREADS = 16
# Nothing has been measured on an accelerator. These are meant to be too low.
_ACCELERATOR_FLOPS = {"cuda": 2e12, "mps": 3e11}


def tokens_a_second(model: str, settings: EngineSettings) -> float | None:
    parameters = _parameters(model)
    if parameters is None:
        return None
    import torch

    from aitai_torch_engine import hardware

    device, dtype = hardware.device(settings), hardware.dtype(settings)
    if device in _ACCELERATOR_FLOPS:
        flops = _ACCELERATOR_FLOPS[device]
    else:
        threads = min(torch.get_num_threads(), _MOST_THREADS)
        flops = hardware.cpu_peak(dtype) * threads**_THREAD_SCALING * _SHARE_OF_PEAK
    return flops / (_FLOPS_PER_PARAMETER * parameters)


def _parameters(model: str) -> float | None:
    """From a folder's weights, or from a name such as SmolLM2-135M."""
    if Path(model).is_dir():
        import aitai_hub

        return aitai_hub.describe(model).parameters
    found = re.search(r"(?i)(\d+(?:\.\d+)?)([MB])\b", model)
    return float(found[1]) * (1e6 if found[2] in "mM" else 1e9) if found else None
