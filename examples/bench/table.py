"""The benchmark's table, from results.jsonl."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import click

import aitai
from aitai_report.ranking import room_gained, unseen_score

HERE = Path(__file__).parent
RESULTS = HERE / "results.jsonl"
ARMS = {
    "noop": "`noop`",
    "starter": "`starter`",
    "search": "`search`, two pilots",
    "blind": "The best task-blind job",
    "one_shot": "Model-written, in one shot",
    "pilots": "Model-written, two pilots",
}
WRITTEN = ("one_shot", "pilots")

Episodes = dict[str, dict[str, list[aitai.EpisodeRecord]]]
"""By arm, and then by family."""


def read() -> Episodes:
    found: Episodes = {arm: defaultdict(list) for arm in ARMS}
    for row in map(json.loads, RESULTS.read_text().splitlines()):
        episode = aitai.EpisodeRecord.model_validate(row["episode"])
        found[row["arm"]][episode.family].append(episode)
    return found


def summary(episodes: Episodes) -> dict[str, Any]:
    bench = aitai.load_settings(preset="bench")
    families = bench.held_out.families
    if lacking := [f"{arm} on {f}" for arm in ARMS for f in families if not episodes[arm][f]]:
        raise click.ClickException(f"{RESULTS.name} lacks {', '.join(lacking)}.")

    def by_family(
        arms: Sequence[str], figure: Callable[[aitai.EpisodeRecord], float] = unseen_score
    ) -> list[float]:
        return [fmean(fmean(map(figure, episodes[arm][f])) for arm in arms) for f in families]

    def lead(arms: Sequence[str], over: str) -> dict[str, float]:
        pairs = zip(by_family(arms), by_family([over]), strict=True)
        return aitai.mean([own - other for own, other in pairs]).model_dump()

    columns = {"floor": by_family(["noop"], lambda episode: episode.floor or 0.0)}
    columns |= {arm: by_family([arm]) for arm in ARMS}
    return {
        "families": len(bench.families) + len(families),
        "training_families": len(bench.families),
        "held_out_families": len(families),
        "written_over_blind": lead(WRITTEN, "blind"),
        "pilots_over_one_shot": lead(["pilots"], "one_shot"),
        "arms": {
            arm: {
                "jobs": sum(map(len, episodes[arm].values())),
                "room_gained": aitai.mean(by_family([arm], room_gained)).model_dump(),
                "score": fmean(columns[arm]),
                "over_blind": lead([arm], "blind"),
            }
            for arm in ARMS
        },
        "scores": {
            f: {k: v[place] for k, v in columns.items()} for place, f in enumerate(families)
        },
    }


def markdown(found: dict[str, Any]) -> Iterator[str]:
    lead = "{value:+.2f} [{low:+.2f}, {high:+.2f}]".format_map
    yield "| Agent | Jobs | Room gained | Score | Lead in score over the task-blind job |"
    yield "|---" * 5 + "|"
    for arm, row in found["arms"].items():
        room = row["room_gained"]
        gained = f"{room['value']:.2f} [{max(0, room['low']):.2f}, {room['high']:.2f}]"
        over = "" if arm == "blind" else lead(row["over_blind"])
        yield f"| {ARMS[arm]} | {row['jobs']} | {gained} | {row['score']:.2f} | {over} |"
    yield f"\nWritten jobs lead by {lead(found['written_over_blind'])}."
    yield f"Pilots lead one shot by {lead(found['pilots_over_one_shot'])}.\n"
    yield f"| Family | floor | {' | '.join(arm.replace('_', ' ') for arm in ARMS)} |"
    yield "|---" * (2 + len(ARMS)) + "|"
    for family, scores in found["scores"].items():
        yield f"| `{family}` | {' | '.join(f'{each:.2f}' for each in scores.values())} |"


@click.command()
@click.option("--json", "as_json", is_flag=True)
def main(as_json: bool) -> None:
    """Each family counts once, and the 95% intervals are over families."""
    found = summary(read())
    click.echo(json.dumps(found) if as_json else "\n".join(markdown(found)))


if __name__ == "__main__":
    main()
