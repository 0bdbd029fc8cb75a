"""A run's episodes and metrics, for other tools."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from aitai import AitaiError, EpisodeRecord, RunFolder, compare, derive_seed
from aitai_report.figures import OUTCOMES


def _rows(folders: Sequence[RunFolder]) -> Iterator[dict[str, Any]]:
    for folder in folders:
        for episode in folder.episodes():
            yield {"run": folder.root.name, **episode.model_dump(mode="json")}


def to_jsonl(folders: Sequence[RunFolder], out: Path) -> Path:
    out.write_text("".join(json.dumps(row) + "\n" for row in _rows(folders)), encoding="utf-8")
    return out


def to_csv(folders: Sequence[RunFolder], out: Path) -> Path:
    """A nested value gets a column of its own, such as `terms.validation`."""
    rows = [dict(_flat(row)) for row in _rows(folders)]
    columns = list(dict.fromkeys(["run", "id", *(key for row in rows for key in row)]))
    with out.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerows([columns, *([_as_text(row.get(key)) for key in columns] for row in rows)])
    return out


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, list):
            value = dict(zip(("low", "high"), value, strict=True))
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None or key in ("pre", "best_pre", "post", "reward", "error", "model"):
            yield prefix + key, value


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(value, str) and (value[:1] in "\t\r\n" or value.lstrip()[:1] in "=+-@")
    return f"'{value}" if risky and value else value


def to_wandb(folder: RunFolder, project: str) -> str:
    """Returns the address of the run there. Sending a run again adds its newer steps."""
    try:
        import wandb
    except ImportError:
        raise AitaiError("--wandb needs the wandb package: pip install wandb") from None
    info, episodes = folder.info, folder.episodes()
    steps: dict[int, list[EpisodeRecord]] = defaultdict(list)
    for episode in (episode for episode in episodes if not episode.evaluation):
        steps[episode.step].append(episode)
    metrics = {
        s.step: {"reward": s.mean_reward, **s.metrics, **_means(steps[s.step])}
        for s in folder.steps()
    }
    for standing in compare(episodes):
        metrics.setdefault(standing.checkpoint, {})[f"held_out/{standing.family}"] = (
            standing.mean_reward
        )
    try:
        with wandb.init(
            project=project,
            name=folder.root.name,
            id=f"{derive_seed(info.started.isoformat()):x}",
            resume="allow",
            # The seeds stay here, since they give the hidden items.
            config=info.settings.model_dump(
                mode="json", exclude={"seed": True, "evaluation": {"seed"}}
            ),
            settings=wandb.Settings(
                console="off",
                quiet=True,
                disable_git=True,
                x_disable_meta=True,
                x_disable_stats=True,
            ),
        ) as run:
            for step, values in sorted(metrics.items()):
                run.log(
                    {key: value for key, value in values.items() if value is not None}, step=step
                )
            return str(run.url or run.dir)
    except wandb.Error as error:
        raise AitaiError(f"Weights & Biases failed: {error} Try `wandb login`.") from None


def _means(episodes: Sequence[EpisodeRecord]) -> dict[str, float | None]:
    found: dict[str, list[float]] = defaultdict(list)
    for episode in episodes:
        values = {f"outcomes/{name}": float(episode.outcome == name) for name in OUTCOMES}
        values |= {f"terms/{name}": value for name, value in episode.terms.items()}
        if episode.post is not None and episode.best_pre is not None:
            values[f"uplift/{episode.family}"] = episode.post - episode.best_pre
        for key, value in values.items():
            found[key].append(value)
    return {key: fmean(values) for key, values in found.items()}
