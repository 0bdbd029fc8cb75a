"""Adds what runs measured to results.jsonl, and keeps the jobs that an agent wrote in them."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import click
import table

import aitai

_KEPT = {"id", "family", "seed", "attempts", "outcome", "floor", "post", "n", "overlap"}
_KEPT |= {"sealed_overlap", "reused_pilot"}


@click.command()
@click.argument("arm", type=click.Choice(list(table.ARMS)))
@click.argument("runs", nargs=-1, required=True, type=click.Path(path_type=Path))
def main(arm: str, runs: Sequence[Path]) -> None:
    """RUNS are of `aitai eval` or `aitai mcp`, with preset bench. A second time adds nothing."""
    lines = set(table.RESULTS.read_text().splitlines() if table.RESULTS.exists() else ())
    for run in map(aitai.RunFolder.open, runs):
        for episode in run.episodes():
            row = {
                "arm": arm,
                "tokens": episode.usage and episode.usage.tokens,
                "pilots": [pilot.post for pilot in episode.pilots],
                "episode": episode.model_dump(include=_KEPT, exclude_none=True),
            }
            lines.add(json.dumps(row, separators=(",", ":")))
            if episode.agent == "mcp":
                place = table.HERE / "jobs" / arm / episode.family.rpartition(":")[2]
                unwanted = shutil.ignore_patterns(aitai.DEV_PROMPTS, "__pycache__", ".*")
                job = run.episode_folder(episode.id) / "job"
                shutil.copytree(job, place, ignore=unwanted, dirs_exist_ok=True)
    aitai.write_text(table.RESULTS, "".join(f"{line}\n" for line in sorted(lines)))


if __name__ == "__main__":
    main()
