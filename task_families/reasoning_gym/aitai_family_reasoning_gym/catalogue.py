"""The tasks that work, with their levels and caps. scripts/survey_reasoning_gym.py writes it."""

from functools import cache
from pathlib import Path

from pydantic import Field

from aitai import Frozen, Tier

FILE = Path(__file__).with_name("catalogue.json")
TIERS = ("easy", "standard", "hard")


class Level(Tier):
    max_turns: int = Field(default=1, ge=1)
    level: int
    """Of the task's curriculum in reasoning-gym, for all of its settings at once."""


class Catalogue(Frozen):
    tasks: dict[str, tuple[Level, ...]]
    """From the easiest. A task with fewer levels than there are tiers repeats its last."""
    left_out: dict[str, str]
    """The reason for each."""


@cache
def read() -> Catalogue:
    return Catalogue.model_validate_json(FILE.read_bytes())
