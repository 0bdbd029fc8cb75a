"""Builds a run's settings in layers: a preset, a TOML file, `--set`, then flags."""

import re
import reprlib
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from aitai.base.errors import MissingPlugin, UsageError, closest
from aitai.base.files import parse_toml, read_text
from aitai.families.family import Family
from aitai.families.task_file import is_path, name_of
from aitai.plugins.registry import KINDS, Registry, extra_for, installed
from aitai.settings import RunSettings

# The setting that picks a plugin of each kind. The kind's name is also that of its tables.
PICKED_BY = {
    "agents": "agent",
    "backends": "backend",
    "inner_trainers": "inner_trainer",
    "outer_trainers": "outer_trainer",
    "job_formats": "job_format",
    "sandboxes": "sandbox",
}
_WITH_TABLES = (
    *PICKED_BY,
    "rewards",
    "gpu_ladders",
    "reporters",
    "task_readers",
    "episode_tools",
    "family_sources",
    "workflows",
)


def load_settings(
    config: str | Path | None = None,
    *,
    preset: str | None = None,
    overrides: Iterable[str] = (),
    base: RunSettings | None = None,
    **values: Any,
) -> RunSettings:
    """Checked settings. `overrides` are `KEY=VALUE` texts; `values` of None are left out.

    `base` goes under every other layer. It is for the settings of an earlier run.
    """
    registry = installed()
    layers: list[tuple[str, Mapping[str, Any]]] = []
    if base:
        layers.append(("the run's settings", base.model_dump()))
    if preset:
        layers.append((f"preset {preset}", registry.get("presets", preset).values))
    if config:
        layers.append((str(config), _read_config(Path(config))))
    layers += [("--set", _parse_override(override)) for override in overrides]
    layers.append(("", {key: value for key, value in values.items() if value not in (None, ())}))

    merged: dict[str, Any] = {}
    for _, layer in layers:
        merged = _merge(merged, layer)
    if missing := list(_missing_extras(merged, registry)):
        raise MissingPlugin("\n".join(missing))
    # Each layer is checked alone, so that a message can say where its setting came from.
    faults = [
        f"{fault} (in {source})" if source else fault
        for source, layer in layers
        for fault in _faults(layer, registry)
    ]
    if faults:
        raise UsageError("\n".join(faults))
    settings = RunSettings.model_validate(merged)
    # A family's file is the user's code, and is run once here.
    family = cache(partial(registry.family, settings=settings))
    if base and settings.all_families != base.all_families:  # A run's file may be given by name.
        settings = settings.with_places({name_of(path): str(path) for path in base.task_paths})
    settings = with_absolute_places(settings, family)
    for kind, key in PICKED_BY.items():
        if name := getattr(settings, key):
            registry.get(kind, name)
    for kind, name in (
        ("gpu_ladders", settings.gpu_ladder),
        ("workflows", settings.workflow),
        ("presets", settings.pilot_for),
        ("presets", settings.smoke_for),
    ):
        if name:
            registry.get(kind, name)
    if settings.agent and (weights := registry.get("agents", settings.agent).weights):
        settings = settings.model_copy(update={"agent_weights": settings.start or str(weights)})
    for name in settings.reward.weights:
        registry.get("rewards", name)
    for each in map(family, settings.all_families):
        each.tier(settings.tier_of(each.name))
    return settings


def load_run_settings(
    config: str | Path | None = None, *, preset: str | None = None, **values: Any
) -> RunSettings:
    """As `load_settings`, but with no preset named it starts from the backend's own."""
    if not preset:
        registry = installed()
        backend = load_settings(config, **values).backend or registry.default("backends")
        preset = registry.get("backends", backend).preset
    return load_settings(config, preset=preset, **values)


def with_absolute_places(
    settings: RunSettings, family: Callable[[str], Family] | None = None
) -> RunSettings:
    """The settings with each family's path made absolute, and any @TIER in `family_tiers`."""
    load = family or partial(installed().family, settings=settings)
    by_name: dict[str, str] = {}
    places: dict[str, str] = {}
    tiers: dict[str, str] = {}
    for given in settings.all_families:
        bare, tier = split_tier(given)
        place = absolute_place(bare, Path.cwd())
        name = load(place).name
        places[given] = other = by_name.setdefault(name, place)
        if other != place and Path(other).resolve() != Path(place).resolve():
            both = " and ".join("an installed one" if p == name else p for p in (other, place))
            raise UsageError(f"Two families are named '{name}': {both}. Rename a file.")
        if tier and tiers.setdefault(name, tier) != tier:
            raise UsageError(f"{name} is named with two tiers. A run gives a family one.")
    own_tiers = {"family_tiers": settings.family_tiers | tiers} if tiers else {}
    return settings.with_places(places).model_copy(update=own_tiers)


def split_tier(given: str) -> tuple[str, str]:
    """The two parts of NAME@TIER. The tier is "" if there is none."""
    found = re.fullmatch(r"(.+)@([\w-]+)", given)
    return (found[1], found[2]) if found and not Path(given).is_file() else (given, "")


def absolute_place(name: str, folder: Path) -> str:
    """A family as it was given, with any path in it made absolute from `folder`."""
    registry = installed()
    if registry.is_sourced(name):
        source, rest = registry.source(name)
        return f"{source.name}:{source.place(rest, folder)}"
    return str(folder / name) if registry.is_path(name) else name


def setting_fields(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting's dotted key, with its pydantic field."""
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from setting_fields(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def all_setting_fields(registry: Registry) -> dict[str, Any]:
    """The pydantic field of each setting, the plugins' included, by its dotted key."""
    fields = {key: field for key, field in setting_fields(RunSettings) if key not in _WITH_TABLES}
    for kind in _WITH_TABLES:
        for entry in registry.entries(kind):
            fields.update(setting_fields(entry.value.Settings, f"{kind}.{entry.name}."))
    return fields


def _read_config(path: Path) -> dict[str, Any]:
    values = parse_toml(read_text(path), str(path))
    for table, key in (("episode", "instructions"), ("task", "test"), ("task", "check")):
        if isinstance(values.get(table), dict) and isinstance(values[table].get(key), str):
            values[table][key] = path.parent / values[table][key]
    for holder in (values, values.get("held_out")):
        if isinstance(holder, dict) and isinstance(names := holder.get("families"), list):
            holder["families"] = [_beside(path, n) if is_path(str(n)) else n for n in names]
    return values


def _beside(config: Path, given: object) -> str:
    name, tier = split_tier(str(given))
    return absolute_place(name, config.absolute().parent) + (tier and f"@{tier}")


def key_and_value(override: str) -> tuple[str, Any]:
    """The two parts of `KEY=VALUE`. The value is read as TOML, or else as plain text."""
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not key:
        raise UsageError(f"--set takes KEY=VALUE, such as job.max_steps=8, not '{override}'.")
    value: Any
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        # A shell takes the quotes off a string, and off those in a list.
        is_list = text.startswith("[") and text.endswith("]")
        value = [part.strip() for part in text[1:-1].split(",")] if is_list else text
    return key, value


def _parse_override(override: str) -> dict[str, Any]:
    key, value = key_and_value(override)
    for part in reversed(key.split(".")):
        value = {part: value}
    return dict(value)


def _merge(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        both = isinstance(value, Mapping) and isinstance(under.get(key), Mapping)
        merged[key] = _merge(under[key], value) if both else value
    return merged


def _missing_extras(values: Mapping[str, Any], registry: Registry) -> Iterator[str]:
    for kind, key in PICKED_BY.items():
        name, known = values.get(key), [entry.name for entry in registry.entries(kind)]
        if name and isinstance(name, str) and name not in known and extra_for(name):
            yield f"The {KINDS[kind][0]} '{name}' is not installed. {registry.advice(kind, name)}"


def _faults(layer: Mapping[str, Any], registry: Registry) -> Iterator[str]:
    yield from _model_faults(RunSettings, layer, (), registry)
    for kind in _WITH_TABLES:
        tables = layer.get(kind)
        known = {entry.name: entry.value for entry in registry.entries(kind)}
        for name, table in tables.items() if isinstance(tables, Mapping) else ():
            if name not in known:
                advice = registry.advice(kind, name)
                yield f"'{kind}.{name}' names no installed {KINDS[kind][0]}. {advice}"
            elif isinstance(table, Mapping):
                yield from _model_faults(known[name].Settings, table, (kind, name), registry)


def _model_faults(
    model: type[BaseModel], values: Mapping[str, Any], prefix: tuple[str, ...], registry: Registry
) -> Iterator[str]:
    try:
        model.model_validate(values)
    except ValidationError as error:
        for fault in error.errors():
            key, value = ".".join(map(str, (*prefix, *fault["loc"]))), fault["input"]
            if fault["type"] == "extra_forbidden":
                while isinstance(value, dict) and value:
                    leaf, value = next(iter(value.items()))
                    key += f".{leaf}"
                yield f"Unknown setting '{key}'. {_guess(key, list(all_setting_fields(registry)))}"
            elif fault["type"] != "missing":  # Another layer may give it.
                reason = fault["msg"].removeprefix("Value error, ").replace("Input", "It", 1)
                if fault["type"] in ("model_type", "dict_type"):
                    reason = "It should be a table of settings"
                yield f"Setting '{key}' can't be {reprlib.repr(value)}. {reason}."


def _guess(key: str, known: list[str]) -> str:
    leaf = key.lower().replace("-", "_").rpartition(".")[2]
    elsewhere = [name for name in known if name.rpartition(".")[2] == leaf]
    near = closest(key, elsewhere) or closest(key, known)
    guesses = [near] if near and (near in elsewhere or "." in key or not elsewhere) else elsewhere
    if not guesses:
        return "`aitai settings` lists them all."
    return "Did you mean " + " or ".join(f"'{guess}'" for guess in guesses) + "?"
