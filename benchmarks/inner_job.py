"""The torch engine beside TRL and transformers, on one job. docs/speed.md gives the figures.

Each arm runs in a new process, for its peak memory. Imports and loading the model aren't timed.
"""

import asyncio
import contextlib
import importlib.util
import json
import multiprocessing
import os
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

import click
import peers
import peft
import torch
import transformers

import aitai
import aitai_hub
from aitai.families.scoring import evaluate
from aitai_torch_engine import TorchInnerTrainer, models

FAMILY, TIER = "multi_hop", "easy"
Figures = dict[str, float]


@dataclass
class Bench:
    """One repeat. Its methods are the arms."""

    settings: aitai.RunSettings
    folder: Path
    gguf: Path | None
    seed: int = 0

    @cached_property
    def plugins(self) -> aitai.RunPlugins:
        return aitai.RunPlugins(self.settings)

    @cached_property
    def engine(self) -> TorchInnerTrainer:
        assert isinstance(self.plugins.inner_trainer, TorchInnerTrainer)
        return self.plugins.inner_trainer

    @cached_property
    def info(self) -> aitai.ModelInfo:
        return self.engine.describe(self.plugins.limits.models[0])

    def weights(self, arm: str) -> Path:
        return self.folder / f"{arm}-{self.seed}"

    def train_engine(self) -> Figures:
        with self._training("engine", self.engine._base(self.info).model) as (training, found):
            self.engine.train(training)
        return found

    def train_trl(self) -> Figures:
        _ = importlib.import_module("trl").GRPOTrainer
        model, tokenizer = self._plain()
        with self._training("trl", model) as (training, found):
            peers.train_with_trl(model, tokenizer, training)
        return found

    def eval_engine(self, weights: str | None = "engine") -> Figures:
        model = self.engine._base(self.info).model
        with (
            _measured(model) as found,
            self.engine.policy(self.info, self.weights(weights) if weights else None) as policy,
        ):
            found["score"] = self._score(policy)
        return found

    def eval_transformers(self) -> Figures:
        model, tokenizer = self._plain()
        with _measured(model) as found:
            merged = peft.PeftModel.from_pretrained(model, self.weights("engine"))
            policy = peers.GeneratePolicy(
                merged.merge_and_unload(), tokenizer, self.engine.concurrency
            )
            found["score"] = self._score(policy)
        return found

    def scores(self) -> Figures:
        return {arm or "untrained": self.eval_engine(arm)["score"] for arm in ("trl", None)}

    def eval_llama_cpp(self) -> Figures:
        """On the untrained model, since that is what a GGUF file holds."""
        assert self.gguf
        ours, base, slots = self.eval_engine(None), self.engine._base(self.info), 8
        with peers.llama_server(self.gguf, slots) as url:
            started = time.perf_counter()
            score = self._score(peers.LlamaPolicy(base.model, base.tokenizer, url), slots)
            seconds = time.perf_counter() - started
        return {"seconds": seconds, "speedup": seconds / ours["seconds"], "score": score}

    def matmul_peak(self) -> Figures:
        device, dtype = models.hardware(self.engine.settings)
        size, best = 2048 if device == "cpu" else 8192, float("inf")
        matrix = torch.randn(size, size, device=device, dtype=getattr(torch, dtype))
        for _ in range(10):
            started = time.perf_counter()
            (matrix @ matrix.T)[0, 0].item()
            best = min(best, time.perf_counter() - started)
        return {"gflops": 2 * size**3 / best / 1e9}

    def _plain(self) -> tuple[Any, Any]:
        device, dtype = models.hardware(self.engine.settings)
        folder = aitai_hub.fetch(self.info.name, self.info.revision)
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
        return model.to(device), transformers.AutoTokenizer.from_pretrained(folder)

    def _score(self, policy: aitai.Policy, at_once: int | None = None) -> float:
        family, limit = self.plugins.family(FAMILY), at_once or self.engine.concurrency
        items = family.items(TIER, "dev", self.settings.evaluation.items, self.seed)
        return asyncio.run(evaluate(policy, family, TIER, items, concurrency=limit)).accuracy.value

    @contextlib.contextmanager
    def _training(self, arm: str, model: Any) -> Iterator[tuple[aitai.Training, Figures]]:
        plugins, job = self.plugins, self.folder / "job"
        spec = aitai.check_job(job, FAMILY, self.settings).spec  # This also warms the sandbox.
        assert spec
        tier, log = plugins.family(FAMILY).tier(TIER), self.folder / "job.log"
        with _measured(model) as found:
            started = time.perf_counter()
            door = plugins.job_format.host(
                job, plugins.limits, plugins.sandbox, seed=self.seed, log=log
            )
            with door as host:
                timed: Any = _Timed(host, time.perf_counter() - started)
                yield (
                    aitai.Training(
                        job=spec,
                        model=self.info,
                        host=timed,
                        limits=plugins.limits,
                        max_turns=tier.max_turns,
                        thinking=tier.thinking,
                        seed=self.seed,
                        weights=self.weights(arm),
                        on_step=lambda step: None,
                    ),
                    found,
                )
        found["environment_share"] = timed.seconds / found["seconds"]


class _Timed:
    """Adds up the time that is spent in an object's methods."""

    def __init__(self, inner: Any, seconds: float) -> None:
        self._inner, self.seconds = inner, seconds

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started, result = time.perf_counter(), getattr(self._inner, name)(*arguments)
            self.seconds += time.perf_counter() - started
            return result

        return call


@contextlib.contextmanager
def _measured(model: Any) -> Iterator[Figures]:
    """Work counts only the base model's matrices: once forward, and once more for a gradient."""
    found, layers = {"tflop": 0.0}, model.get_decoder()
    body = sum(p.numel() for p in layers.layers.parameters() if p.ndim == 2)
    head = model.get_output_embeddings()

    def count(size: int) -> Callable[..., None]:
        def hook(module: Any, inputs: Any, output: torch.Tensor) -> None:
            rows = output.numel() // output.shape[-1]
            found["tflop"] += 2 * rows * size * (1 + output.requires_grad) / 1e12

        return hook

    hooks = (
        layers.norm.register_forward_hook(count(body)),
        head.register_forward_hook(count(head.weight.numel())),
    )
    started = time.perf_counter()
    yield found
    found["seconds"] = time.perf_counter() - started
    for hook in hooks:
        hook.remove()
    unit = 1 if sys.platform == "darwin" else 1024
    found["peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    if model.device.type == "cuda":
        found["peak_gpu_gb"] = torch.cuda.max_memory_allocated() / 1e9


def _run(bench: Bench, arm: str) -> Figures:
    transformers.logging.disable_progress_bar()
    with contextlib.redirect_stdout(sys.stderr):
        found: Figures = getattr(bench, arm)()
    return found


def alone(bench: Bench, arm: str) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        found = process.submit(_run, replace(bench), arm).result()
    found = {key: round(value, 3) for key, value in found.items()}
    click.echo(f"seed {bench.seed}, {arm}: {found}", err=True)
    return found


def summary(repeats: list[dict[str, Figures]], peak: float) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for kind, peer in (("train", "trl"), ("eval", "transformers")):
        ours = [each[f"{kind}_engine"] for each in repeats]
        ratios = [r[f"{kind}_{peer}"]["seconds"] / r[f"{kind}_engine"]["seconds"] for r in repeats]
        found[f"{kind}_speedup"] = round(median(ratios), 2)
        found[f"{kind}_speedup_range"] = [round(min(ratios), 2), round(max(ratios), 2)]
        gflops = median(1000 * each["tflop"] / each["seconds"] for each in ours)
        found[f"{kind}_share_of_peak"] = round(gflops / peak, 2)
    arms = {
        arm: {k: [r[arm][k] for r in repeats] for k in keys} for arm, keys in repeats[0].items()
    }
    return found | {"matmul_peak_gflops": round(peak)} | arms


@click.command()
@click.option("--repeats", default=3, type=click.IntRange(1))
@click.option("--steps", default=4, type=click.IntRange(1), help="Of the starter job.")
@click.option("--items", default=64, type=click.IntRange(1), help="Dev items to score.")
@click.option("--gguf", type=click.Path(True, path_type=Path), help="The model, for llama-server.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE")
@click.option("--json", "as_json", is_flag=True)
def main(
    repeats: int, steps: int, items: int, gguf: Path | None, overrides: list[str], as_json: bool
) -> None:
    """Train and score multi_hop's starter job with the engine and with its peers, in turn."""
    if not importlib.util.find_spec("trl"):
        raise click.ClickException("This needs TRL: pip install -r benchmarks/requirements.txt")
    if gguf and not shutil.which("llama-server"):
        raise click.ClickException("--gguf needs llama.cpp's llama-server on the PATH.")
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    values = ["job.stages=rl", f"job.max_steps={steps}", f"evaluation.items={items}", *overrides]
    settings = aitai.load_settings(seed=0, inner_trainer="torch", overrides=values)
    pairs = [("train_engine", "train_trl"), ("eval_engine", "eval_transformers")]
    with tempfile.TemporaryDirectory() as scratch:
        aitai.new_job(Path(scratch, "job"), FAMILY, settings)
        bench, results = Bench(settings, Path(scratch), gguf), []
        peak = alone(bench, "matmul_peak")["gflops"]
        for seed in range(repeats):
            arms = [arm for pair in pairs for arm in pair[:: -1 if seed % 2 else 1]]
            arms.append("scores")
            results.append({arm: alone(replace(bench, seed=seed), arm) for arm in arms})
        llama_cpp = alone(bench, "eval_llama_cpp") if gguf else None
    found = summary(results, peak) | {"llama_cpp": llama_cpp, "scorer": bench.engine.scorer()}
    lines = (f"{key}: {value}" for key, value in found.items())
    click.echo(json.dumps(found, indent=2) if as_json else "\n".join(lines))


if __name__ == "__main__":
    main()
