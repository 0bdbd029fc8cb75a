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

PLUGINS = aitai.RunPlugins(settings())
MODELS = PLUGINS.limits.models
RECIPES: dict[str, dict[str, Any]] = {
    name: recipe | {"model": recipe.get("model") or MODELS[0]}
    for name, recipe in PLUGINS.settings.job_formats["verifiers"]["recipes"].items()
}


def offered(family: str) -> list[str]:
    """A family that has no demonstrations is offered no recipe that needs them."""
    demonstrates = PLUGINS.family(family).demonstrates
    return [name for name, each in RECIPES.items() if demonstrates or not each.get("supervised")]
