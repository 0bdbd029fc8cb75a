"""Which GPUs to rent, in order of preference, and `aitai gpus bench`, which finds that order."""

from collections.abc import Callable, Sequence
from typing import Annotated

import click
from pydantic import Field

import aitai
from aitai import Adjustable, GpuLadder, Rung, hookimpl
from aitai_gpu_ladder.bench import gpus


class RungSettings(aitai.Settings):
    gpu: str
    count: int = Field(default=2, ge=1)
    max_usd_per_hour: float = Field(gt=0)


# The ceiling for a pair is about a quarter above its price on Runpod in November 2026.
_USUAL = {
    "NVIDIA RTX A5000": 0.7,
    "NVIDIA A40": 1.5,
    "NVIDIA GeForce RTX 4090": 2.25,
    "NVIDIA RTX A6000": 1.75,
}


class Priority(GpuLadder):
    """A fixed list, walked from the top for each new machine."""

    name = "priority"
    default = True

    class Settings(aitai.Settings):
        rungs: Annotated[tuple[RungSettings, ...], Adjustable] = Field(
            default=tuple(RungSettings(gpu=g, max_usd_per_hour=usd) for g, usd in _USUAL.items()),
            min_length=1,
        )
        """Each has a gpu, a count, and a max_usd_per_hour for that many."""

    settings: Settings

    def rungs(self) -> Sequence[Rung]:
        return [Rung(**rung.model_dump()) for rung in self.settings.rungs]


@hookimpl
def register_gpu_ladders(register: Callable[[type[GpuLadder]], None]) -> None:
    register(Priority)


@hookimpl
def register_commands(register: Callable[[click.Command], None]) -> None:
    register(gpus)
