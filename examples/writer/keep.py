"""The kept episodes, in results.jsonl. As a command, it adds those of some runs."""

from collections.abc import Sequence
from pathlib import Path

import click

import aitai

HERE = Path(__file__).parent
RESULTS = HERE / "results.jsonl"
ARMS = ("training", "remedy", "base", "start", "trained")

_FIELDS = {"id", "step", "family", "model", "attempts", "outcome", "best_pre", "floor", "post"}
_FIELDS |= {"n", "overlap", "sealed_overlap", "reward"}
_SETTINGS = ("supervised.batch_size", "supervised.lr")


class Row(aitai.Frozen):
    arm: str
    seed: int
    episode: aitai.EpisodeRecord
    tokens: int = 0
    program: str = ""
    """The job_env.py of a valid job."""


def read() -> list[Row]:
    return aitai.read_lines(RESULTS, Row)


def _row(arm: str, run: aitai.RunFolder, episode: aitai.EpisodeRecord) -> Row:
    kept, given = episode.model_dump(include=_FIELDS), episode.parameters or {}
    kept["parameters"] = {key: given[key] for key in _SETTINGS if key in given} or None
    return Row(
        arm=arm,
        seed=run.info.settings.seed or 0,
        episode=aitai.EpisodeRecord(**kept),
        tokens=episode.usage.tokens if episode.usage else 0,
        program=(run.job(episode.id) / "job_env.py").read_text() if episode.validated else "",
    )


@click.command()
@click.argument("arm", type=click.Choice(ARMS))
@click.argument("runs", nargs=-1, required=True, type=click.Path(path_type=Path))
def main(arm: str, runs: Sequence[Path]) -> None:
    """A run takes the place of what is kept for its arm and its seed."""
    added = [_row(arm, run, e) for run in map(aitai.RunFolder.open, runs) for e in run.episodes()]
    replaced = {(row.arm, row.seed) for row in added}
    rows = added + [row for row in read() if (row.arm, row.seed) not in replaced]
    rows.sort(key=lambda row: (row.arm, row.seed, row.episode.id))
    lines = (row.model_dump_json(exclude_defaults=True) + "\n" for row in rows)
    aitai.write_text(RESULTS, "".join(lines))


if __name__ == "__main__":
    main()
