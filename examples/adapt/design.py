"""What the scripts of this folder agree on."""

from pathlib import Path
from typing import Any

import aitai

HERE = Path(__file__).parent
TABLE = HERE / "jobs.json.gz"
BUDGETS = (5_000, 20_000)


def settings(*overrides: str, **values: Any) -> aitai.RunSettings:
    return aitai.load_settings(HERE / "recipes.toml", preset="suite", overrides=overrides, **values)


_SUITE = aitai.installed().get("presets", "suite").values
TRAINING: tuple[str, ...] = tuple(_SUITE["families"])
HELD_OUT: tuple[str, ...] = tuple(_SUITE["held_out"]["families"])
