"""Measures one arm of a benchmark: its time, its arithmetic and its peak memory."""

import contextlib
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
import transformers

Figures = dict[str, float]


def alone(arm: Callable[[], Figures]) -> Figures:
    """In a new process, so that the peak memory is this arm's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        found = process.submit(_quietly, arm).result()
    return {key: float(f"{value:.4g}") for key, value in found.items()}


def _quietly(arm: Callable[[], Figures]) -> Figures:
    transformers.logging.disable_progress_bar()
    with contextlib.redirect_stdout(sys.stderr):
        return arm()


@contextlib.contextmanager
def measured(model: Any) -> Iterator[Figures]:
    """Work counts only the base model's matrices: once forward, and once more for a gradient."""
    found, layers = {"tflop": 0.0}, model.get_decoder()
    body = sum(p.numel() for p in layers.layers.parameters() if p.ndim == 2)
    head = model.get_output_embeddings()

    def count(size: int) -> Callable[..., None]:
        def hook(module: Any, inputs: Any, output: torch.Tensor) -> None:
            rows = output.numel() // output.shape[-1]
            found["tflop"] += 2 * rows * size * (1 + output.requires_grad) / 1e12

        return hook

    with (
        layers.norm.register_forward_hook(count(body)),
        head.register_forward_hook(count(head.weight.numel())),
    ):
        started = time.perf_counter()
        yield found
        if model.device.type != "cpu":
            torch.accelerator.synchronize()
        found["seconds"] = time.perf_counter() - started
    unit = 1 if sys.platform == "darwin" else 1024
    found["peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    if model.device.type == "cuda":
        found["peak_gpu_gb"] = torch.cuda.max_memory_allocated() / 1e9
