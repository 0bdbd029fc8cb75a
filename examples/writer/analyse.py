"""Rebuilds every figure of docs/experiment.md, from results.jsonl and the benchmark's results."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

import chart
import click
import estimates
import keep
import numpy as np
from effects import Job, effects
from keep import Row

import aitai
from aitai_report.intervals import Floats
from aitai_report.ranking import unseen_score

BENCH = aitai.RunPlugins(aitai.load_settings(preset="bench"))
QUARTERS = 4
ARMS = {
    "base": "The base model",
    "start": "The start, after imitation",
    "trained": "The trained agent",
    "noop": "`noop`, a job that changes nothing",
    "starter": "`starter`",
    "blind": "The best task-blind job",
    "one_shot": "A large model, in one shot",
    "pilots": "A large model, with two pilots",
}
CLAIMS = {
    "reward_rise": "Reward in the last quarter of the steps, over the first",
    "lead_over_start": "Held-out reward, over the agent before RL",
    "lead_over_blind": "Held-out reward, over the best task-blind job",
}
IN_TRAINING = {
    "Reward": "{reward:.3f}",
    "Valid jobs": "{valid:.0%}",
    "Valid at the first attempt": "{valid_at_once:.0%}",
    "Valid jobs: their score": "{score_of_valid:.2f}",
    "Valid jobs: with SmolLM2": "{newer_model:.0%}",
    "Valid jobs: mean batch size": "{batch_size:.1f}",
    "Valid jobs: median learning rate": "{lr:.4f}",
    "Valid jobs: with a scratchpad": "{scratchpad:.0%}",
    "Valid jobs: with their agent's commonest settings": "{commonest:.0%}",
}

Figure = Callable[[Row], float]
Arms = dict[str, list[Row]]


def reward(row: Row) -> float:
    return row.episode.reward or 0.0


def score(row: Row) -> float:
    return unseen_score(row.episode)


def is_valid(row: Row) -> bool:
    return row.episode.validated


def is_valid_at_once(row: Row) -> bool:
    return row.episode.validated and row.episode.attempts == 1


def grid(rows: Iterable[Row], figure: Figure = reward) -> Floats:
    """The mean for each family and seed."""
    cells: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        cells[row.episode.family][row.seed].append(figure(row))
    return np.array([[fmean(cells[f][s]) for s in sorted(cells[f])] for f in sorted(cells)])


def lead(rows: Iterable[Row], others: Iterable[Row]) -> dict[str, Any]:
    """In reward, paired by family, and by seed where both have seeds."""
    return estimates.mean(grid(rows) - grid(others))._asdict()


def quarters(training: Sequence[Row]) -> list[list[Row]]:
    steps = max(row.episode.step for row in training)
    return [
        [row for row in training if (row.episode.step - 1) * QUARTERS // steps == quarter]
        for quarter in range(QUARTERS)
    ]


def held_out(rows: Sequence[Row]) -> Arms:
    """Every arm, with its reward worked out from the same floors.

    The benchmark's own rows had one base model on offer, and so at times a lower floor.
    """
    arms: Arms = {arm: [row for row in rows if row.arm == arm] for arm in ARMS}
    floors = {
        row.episode.family: row.episode.model_dump(include={"best_pre", "floor"})
        for row in arms["trained"]
    }
    for line in (keep.HERE.parent / "bench/results.jsonl").read_text().splitlines():
        if (kept := json.loads(line))["arm"] in arms:
            tokens = (kept["tokens"] or 0) * max(1, len(kept["pilots"]))
            row = Row(arm=kept["arm"], seed=0, episode=kept["episode"], tokens=tokens)
            arms[kept["arm"]].append(row)

    def rewarded(row: Row) -> Row:
        cost = aitai.Cost(
            work=row.tokens, max_work=BENCH.limits.max_tokens, seconds=0, max_seconds=1
        )
        changes = floors[row.episode.family] | {"cost": cost}
        if row.episode.post is not None:
            changes["post"] = score(row)
        episode = BENCH.reward.apply(row.episode.model_copy(update=changes))
        changes = {"reward": episode.reward}
        return row.model_copy(update={"episode": row.episode.model_copy(update=changes)})

    return {arm: list(map(rewarded, own)) for arm, own in arms.items()}


def described(rows: Sequence[Row]) -> dict[str, float]:
    return {
        "episodes": len(rows),
        "reward": fmean(map(reward, rows)),
        "valid": fmean(map(is_valid, rows)),
        "valid_at_once": fmean(map(is_valid_at_once, rows)),
        "score": fmean(map(score, rows)),
    }


def habits(rows: Sequence[Row]) -> dict[str, float]:
    """What the valid jobs were like."""
    valid = [row for row in rows if is_valid(row)]
    jobs = list(map(Job.of, valid))
    settings = Counter(
        (row.seed, job._replace(program="")) for row, job in zip(valid, jobs, strict=True)
    )
    commonest = {seed: count for (seed, _), count in reversed(settings.most_common())}
    return {
        "score_of_valid": fmean(map(score, valid)),
        "newer_model": fmean(job.has_newer_model for job in jobs),
        "batch_size": fmean(job.batch_size for job in jobs),
        "lr": median(job.lr for job in jobs),
        "scratchpad": fmean(job.has_scratchpad for job in jobs),
        "commonest": sum(commonest.values()) / len(jobs),
    }


def remedy(rows: Sequence[Row]) -> dict[str, Any]:
    """The last pass over the families of a run by `best`, beside the same steps by `rank`."""
    tried = [row for row in rows if row.arm == "remedy"]
    last = max(row.episode.step for row in tried)
    steps = range(last - len({row.episode.family for row in tried}) + 1, last + 1)
    own = [row for row in rows if row.seed == tried[0].seed and row.episode.step in steps]
    best, rank = ([row for row in own if row.arm == arm] for arm in ("remedy", "training"))
    return {
        "steps": f"{steps[0]} to {last}",
        "rules": {"rank": described(rank) | habits(rank), "best": described(best) | habits(best)},
        "lead_of_best": lead(best, rank),
    }


def summary(rows: Sequence[Row]) -> dict[str, Any]:
    training, arms = [row for row in rows if row.arm == "training"], held_out(rows)
    parts, families = quarters(training), sorted({row.episode.family for row in arms["trained"]})
    scores = {arm: grid(own, score).mean(1) for arm, own in arms.items()}
    return {
        "steps": max(row.episode.step for row in training),
        "agent_seeds": len({row.seed for row in training}),
        "held_out_families": len(families),
        "valid_share": fmean(map(is_valid, arms["trained"])),
        "reward_rise": lead(parts[-1], parts[0]),
        "lead_over_start": lead(arms["trained"], arms["start"]),
        "lead_over_blind": lead(arms["trained"], arms["blind"]),
        "quarters": [described(part) | habits(part) for part in parts],
        "effects": {name: found._asdict() for name, found in effects(training)},
        "remedy": remedy(rows),
        "arms": {
            arm: described(own) | {"behind_trained": lead(arms["trained"], own)}
            for arm, own in arms.items()
        },
        "scores": {
            family: {arm: scores[arm][place] for arm in ARMS}
            for place, family in enumerate(families)
        },
    }


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (headers, *rows)]
    return "\n".join([lines[0], "|---" * len(headers) + "|", *lines[1:]])


def in_training(heading: str, columns: dict[Any, dict[str, float]]) -> str:
    rows = [[name, *map(form.format_map, columns.values())] for name, form in IN_TRAINING.items()]
    return table([heading, *map(str, columns)], rows)


def tables(found: dict[str, Any]) -> Iterator[str]:
    def signed(figure: dict[str, float]) -> str:
        return "{value:+z.3f} [{low:+z.3f}, {high:+z.3f}]".format_map(figure)

    claims = [(f"`{key}`", text, signed(found[key])) for key, text in CLAIMS.items()]
    share = ("`valid_share`", "Valid jobs, on held-out families", f"{found['valid_share']:.2f}")
    yield table(["Figure", "Measures", "Value"], [*claims, share])
    yield in_training("Quarter of the steps", dict(enumerate(found["quarters"], 1)))
    yield table(
        ["Arm", "Episodes", "Valid", "Score", "Reward", "The trained agent's lead in reward"],
        [
            [
                ARMS[arm],
                str(own["episodes"]),
                f"{own['valid']:.0%}",
                f"{own['score']:.2f}",
                f"{own['reward']:z.3f}",
                "" if arm == "trained" else signed(own["behind_trained"]),
            ]
            for arm, own in found["arms"].items()
        ],
    )
    yield table(
        ["Family", *(arm.replace("_", " ") for arm in ARMS)],
        [[f"`{f}`", *(f"{s:.2f}" for s in own.values())] for f, own in found["scores"].items()],
    )
    yield table(
        ["Choice", "Its effect on a job's score"],
        [[name, signed(effect)] for name, effect in found["effects"].items()],
    )
    yield in_training(f"Steps {found['remedy']['steps']}, by the rule", found["remedy"]["rules"])


@click.command()
@click.option("--json", "as_json", is_flag=True)
@click.option("--chart", "picture", type=click.Path(path_type=Path), help="Draw the chart there.")
def main(as_json: bool, picture: Path | None) -> None:
    """The 95% intervals cover families and agent seeds."""
    rows = keep.read()
    found = summary(rows)
    if picture:
        rewards = {ARMS[arm].replace("`", ""): own["reward"] for arm, own in found["arms"].items()}
        chart.draw(picture, [row for row in rows if row.arm == "training"], rewards)
    click.echo(json.dumps(found) if as_json else "\n\n".join(tables(found)))


if __name__ == "__main__":
    main()
