"""Trains a job's stages in turn."""

import tempfile
from pathlib import Path

import aitai_hub
from aitai import Training
from aitai_prime_rl import rl, supervised
from aitai_prime_rl.settings import PrimeSettings


def train(training: Training, settings: PrimeSettings) -> None:
    base = aitai_hub.fetch(training.model.name, training.model.revision).absolute()
    with tempfile.TemporaryDirectory(prefix="aitai-prime-rl-") as out:
        start: supervised.Start | None = supervised.Start(base)
        if training.job.parameters.get(supervised.STEPS):
            start = supervised.train(training, settings, base, Path(out))
        if start:
            rl.train(training, settings, start, Path(out))
