"""reasoning-gym's procedural tasks, as `reasoning_gym:NAME`. The library loads on first use."""

import importlib.util
from collections.abc import Callable
from pathlib import Path

import aitai
from aitai import Family, FamilySource, Preset, UsageError, hookimpl, suggest
from aitai_family_reasoning_gym import catalogue


class ReasoningGym(FamilySource):
    """About a hundred procedural tasks from reasoning-gym, each with its own graded scorer."""

    name = "reasoning_gym"

    class Settings(aitai.Settings):
        without_demonstrations: tuple[str, ...] = ()
        """Tasks whose solutions a job isn't given, so that only RL can teach them."""

    settings: Settings

    def names(self) -> list[str]:
        return list(catalogue.read().tasks)

    def family(self, name: str) -> Family:
        from aitai_family_reasoning_gym import tasks

        known = catalogue.read()
        for each in (name, *self.settings.without_demonstrations):
            if each in known.left_out:
                raise UsageError(f"reasoning_gym:{each} is left out: {known.left_out[each]}.")
            if each not in known.tasks:
                raise UsageError(
                    f"reasoning-gym has no task '{each}'. {suggest(each, known.tasks)}"
                )
        shown = name not in self.settings.without_demonstrations
        return tasks.family(name, known.tasks[name], demonstrates=shown)

    def secrets(self, name: str) -> list[Path]:
        library = importlib.util.find_spec("reasoning_gym")
        places = (library and library.submodule_search_locations) or ()
        return [Path(__file__).parent, *map(Path, places)]


@hookimpl
def register_family_sources(register: Callable[[type[FamilySource]], None]) -> None:
    register(ReasoningGym)


@hookimpl
def register_presets(register: Callable[[Preset], None]) -> None:
    for path in Path(__file__).parent.glob("*.toml"):
        register(Preset.from_toml(path))
