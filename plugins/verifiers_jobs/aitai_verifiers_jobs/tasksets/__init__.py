"""An existing verifiers v1 taskset as the family `verifiers:PATH_OR_PACKAGE`."""

import importlib.util
import re
from pathlib import Path
from typing import Any

from pydantic import Field

import aitai
from aitai import Family, FamilySource, UsageError


class TasksetSettings(aitai.Settings):
    config: dict[str, Any] = Field(default_factory=dict)
    """Values for the taskset's own config, as verifiers takes them under `env.taskset`."""
    max_turns: int = Field(default=8, ge=1)
    """Replies for one task, unless its `@vf.stop` allows fewer."""
    max_tokens: int = Field(default=256, ge=1)
    """Tokens in one reply."""
    max_tasks: int = Field(default=5000, ge=2)
    """Only this many of the first tasks are loaded."""
    rewards: tuple[float, float] | None = None
    """The rewards that score 0 and 1. Default: 0, and the weights' sum or 1 if that is more."""


class VerifiersTasksets(FamilySource):
    """A verifiers v1 taskset, by its folder, its file or the name of its package."""

    name = "verifiers"
    Settings = TasksetSettings
    settings: TasksetSettings

    def place(self, name: str, folder: Path) -> str:
        return str((folder / name).resolve()) if (folder / name).exists() else name

    def family(self, name: str) -> Family:
        from aitai_verifiers_jobs.tasksets import loading

        return loading.family(module_path(name), self.settings.model_dump_json())

    def secrets(self, name: str) -> list[Path]:
        return [module_path(name)]


def module_path(name: str) -> Path:
    """The package's folder, or the module's file."""
    path = Path(name)
    if path.is_dir() and not (path / "__init__.py").exists():  # A project that holds the package
        module = path.resolve().name.replace("-", "_")
        packages = [
            each.parent for place in ("", "src/") for each in path.glob(f"{place}*/__init__.py")
        ]
        found = [
            each for each in (*packages, *path.glob("*.py")) if each.stem == module
        ] or packages
        if len(found) != 1:
            raise UsageError(f"{name} holds {len(found)} packages. Name the one with the taskset.")
        return found[0].resolve()
    if path.is_dir() or (path.is_file() and path.suffix == ".py"):
        return path.resolve()
    spec = re.fullmatch(r"[\w-]+", name) and importlib.util.find_spec(name.replace("-", "_"))
    if not (spec and spec.origin and spec.has_location):
        raise UsageError(f"verifiers:{name} is no folder, Python file or installed package.")
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
