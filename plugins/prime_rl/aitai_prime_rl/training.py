"""Runs prime-rl on one job, follows it step by step, and says whose fault a failure was."""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import tomli_w

import aitai_hub
from aitai import Grade, JobError, MachineBroken, Training, TrainStep
from aitai_prime_rl import adapters, machine
from aitai_prime_rl.bridge import Bridge
from aitai_prime_rl.config import RUN, rl_config
from aitai_prime_rl.settings import PrimeSettings

_POLL_SECONDS = 0.2
_METRICS = {
    "loss/mean": "loss",
    "optim/grad_norm": "grad_norm",
    "optim/lr": "lr",
    "entropy/all/mean": "entropy",
}
_NO_SIGNAL = re.compile(r"RuntimeError.*consecutive (empty train batches|zero-output batch)")
_OUT_OF_MEMORY = re.compile(r"OutOfMemoryError|CUDA out of memory")
# Groups with no advantage are replaced, so a step can take several batches of tasks.
_TASKS_PER_GROUP = 4


def train(training: Training, settings: PrimeSettings) -> None:
    values = {
        key: int(value) for key, value in training.job.parameters.items() if isinstance(value, int)
    }
    groups = (
        values["max_steps"] * values["orchestrator.batch_size"] // values["orchestrator.group_size"]
    )
    bridge = Bridge(training.host, groups * _TASKS_PER_GROUP, training.max_turns)
    model = aitai_hub.fetch(training.model.name, training.model.revision).absolute()
    with tempfile.TemporaryDirectory(prefix="aitai-prime-rl-") as name, bridge.serving() as env:
        out = Path(name)
        config = rl_config(
            training.job,
            model=model,
            out=out,
            thinking=training.thinking,
            seed=training.seed,
            gpu_share=machine.share_of_gpu(settings),
        )
        (out / "rl.toml").write_text(tomli_w.dumps(config))
        with machine.running(settings, ["rl", "@", "rl.toml"], out / "rl.log", env) as process:
            _Follower(training, settings, bridge, out).follow(process)


class _Follower:
    def __init__(
        self, training: Training, settings: PrimeSettings, bridge: Bridge, out: Path
    ) -> None:
        self._training, self._settings, self._bridge = training, settings, bridge
        self._out = out
        self._steps = int(training.job.parameters["max_steps"])
        self._grades: list[Grade] = []
        self._kept = -1
        """The step whose weights have been taken. 0 is the untrained model."""

    def follow(self, process: subprocess.Popen[bytes]) -> None:
        started = time.monotonic()
        while self._kept < self._steps:
            ended = process.poll() is not None
            if self._bridge.failure:
                raise self._bridge.failure
            if self._kept >= 0 and self._bridge.tokens > self._training.limits.max_tokens:
                self._report(self._kept, self._bridge.tokens)
                return
            if self._take_newest():
                continue
            if ended:
                self._explain_early_end(process.returncode)
                return
            if self._kept < 0 and time.monotonic() - started > self._settings.start_seconds:
                raise MachineBroken(f"prime-rl wasn't up after {self._settings.start_seconds:g} s.")
            time.sleep(_POLL_SECONDS)
        self._check_memory()

    def _take_newest(self) -> bool:
        """At once, since prime-rl deletes a step's weights two steps later."""
        marks = (self._out / RUN).glob("broadcasts/step_*/STABLE")
        step = max((int(mark.parent.name.removeprefix("step_")) for mark in marks), default=-1)
        if step <= self._kept:
            return False
        try:
            source = self._out / RUN / f"broadcasts/step_{step}"
            adapters.convert(source, self._training.weights, self._training.model)
        except FileNotFoundError:
            return False
        self._kept = step
        self._check_memory()
        if step:
            self._report(step, self._bridge.tokens)
        return True

    def _report(self, step: int, tokens: int) -> None:
        # Sampling runs ahead of training, so a step may end with no new rollout.
        self._grades = self._bridge.take_grades() or self._grades
        mean = Grade.mean(self._grades)
        logged = {k: v for row in self._rows() if row.get("step") == step for k, v in row.items()}
        self._training.on_step(
            TrainStep(
                step=step,
                steps=self._steps,
                reward=mean.reward,
                terms=mean.terms,
                tokens=tokens,
                metrics={ours: logged[key] for key, ours in _METRICS.items() if key in logged},
            )
        )

    def _rows(self) -> list[dict[str, Any]]:
        path = self._out / RUN / "metrics.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]

    def _check_memory(self) -> None:
        """So that a large GPU doesn't pass a job that a small one would fail."""
        if any(
            row.get("perf/peak_memory", 0) > self._settings.gpu_memory_gb for row in self._rows()
        ):
            raise self._too_large()

    def _too_large(self) -> JobError:
        budget = self._settings.gpu_memory_gb
        return JobError(f"Training needs more than {budget:g} GB of a GPU. Lower seq_len.")

    def _explain_early_end(self, code: int) -> None:
        """Returns only if the job gave no learning signal, which is no fault."""
        logs = sorted((self._out / RUN).glob("logs/**/*.log"), key=lambda log: log.stat().st_mtime)
        said = re.sub(r"\x1b\[[0-9;]*m", "", machine.ending_of(*logs, self._out / "rl.log"))
        # It also gives up like this when every rollout fails, and then none has been scored.
        if self._kept >= 0 and _NO_SIGNAL.search(said) and self._bridge.has_grades:
            self._report(self._kept, self._bridge.tokens)
            return
        print(said, file=sys.stderr)
        trainer = machine.ending_of(*(log for log in logs if log.name == "trainer.log"))
        if self._kept >= 0 and _OUT_OF_MEMORY.search(trainer):
            raise self._too_large()
        cause = next(iter(re.findall(r"\w*(?:Error|Exception)\b.*", said)), said[-300:])
        raise MachineBroken(f"prime-rl ended with code {code}: {cause[:300]}")
