"""Reads the `run.json` of an earlier format as today's. The other files have only gained fields."""

from typing import Any

FORMAT_VERSION = 2


def upgraded(info: dict[str, Any]) -> dict[str, Any]:
    """The values of a `run.json` in today's format."""
    return _from_format_1(info) if info["format_version"] == 1 else info


def _from_format_1(info: dict[str, Any]) -> dict[str, Any]:
    """Its jobs had RL alone, JSONL was split by hash, and its kind followed from other fields."""
    settings = info["settings"]
    if info.get("checkpoints") is not None:
        kind = "evaluate"
    elif settings.get("teach"):
        kind = "teach"
    else:
        kind = "train" if settings["agent"] else "job"
    settings = settings | {"job": settings["job"] | {"stages": ["rl"]}}
    if any(path.lower().endswith(".jsonl") for path in settings.get("family_files", {}).values()):
        settings["task"] = {"split_by_hash": True}
    return info | {"format_version": 2, "kind": kind, "settings": settings}
