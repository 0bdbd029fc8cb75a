"""Screens the benchmark's candidates, and says which are members. README.md explains it."""

import asyncio
import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import click
import design
import screen_job
import tomlkit

import aitai

HERE = Path(__file__).parent
RESULTS = HERE / "screen.jsonl"

Row = dict[str, Any]


class Candidate:
    """It trains and scores in this process, as a worker would, and on dev items only."""

    def __init__(self, name: str, trainer: aitai.InnerTrainer, overrides: Sequence[str] = ()):
        overrides = [f"evaluation.pilot_items={design.SCREEN_ITEMS}", *overrides]
        base = aitai.load_settings(families=[name], seed=0, **design.SETTINGS)
        settings = aitai.load_settings(base=base, overrides=overrides)
        self.name, self._trainer, self._plugins = name, trainer, aitai.RunPlugins(settings)
        [self._family] = self._plugins.families
        self._tier = settings.tier_of(self._family.name)
        self._items = self._plugins.pilot_items(self._family, self._tier)

    def facts(self) -> Row:
        """What needs no model."""
        family, tier = self._family, self._tier
        hidden = islice(family.stream(tier, "eval", design.VERSION), design.HIDDEN_ITEMS)
        commonest = aitai.commonest_answer(family, tier, self._items)
        shortcuts = [aitai.copied_prompt(family, self._items), *(commonest or ())[1:]]
        return {"hidden_items": len(list(hidden)), "values": max(shortcuts, key=fmean)}

    def score(self, weights: Path | None = None) -> Row:
        model = self._trainer.describe(self._plugins.limits.models[0])
        with self._trainer.policy(model, weights) as policy:
            scoring = aitai.evaluate(
                policy,
                self._family,
                self._tier,
                self._items,
                concurrency=self._trainer.concurrency,
                untrained=weights is None,
            )
            scores = asyncio.run(scoring)
        return {"values": scores.values, "same_answer": scores.same_answer}

    def train(self, code: str = "", changes: Row | None = None) -> Row:
        """The starter job, with other code or some other settings."""
        plugins, family, curve = self._plugins, self._family, list[aitai.TrainStep]()
        job_format, tier = plugins.job_format.for_family(family), family.tier(self._tier)
        with tempfile.TemporaryDirectory() as scratch:
            job, weights, log = (Path(scratch, name) for name in ("job", "weights", "log"))
            job_format.write_starter(job, family, self._tier, plugins.rules(family), seed=0)
            if code:
                (job / "job_env.py").write_text(code)
            for key, value in (changes or {}).items():
                if not job_format.override(job, key, value):
                    raise click.ClickException(f"{key} is no key of job.toml.")
            validation = job_format.validate(job, plugins.rules(family), plugins.sandbox)
            if not (validation.valid and validation.spec):
                raise click.ClickException(f"{self.name}: {validation}")
            with job_format.host(job, plugins.limits, plugins.sandbox, seed=0, log=log) as host:
                started = time.process_time()
                training = aitai.Training(
                    job=validation.spec,
                    model=self._trainer.describe(validation.spec.model),
                    host=host,
                    limits=plugins.limits,
                    max_turns=tier.max_turns,
                    thinking=tier.thinking,
                    scratchpad=family.scratch_tokens > 0,
                    seed=0,
                    weights=weights,
                    on_step=curve.append,
                )
                self._trainer.train(training)
            used = {"tokens": curve[-1].tokens, "cpu_seconds": round(time.process_time() - started)}
            return self.score(weights) | used


def read() -> dict[str, dict[str, Row]]:
    """By candidate, and then by `facts`, `untrained`, `starter` or `written`."""
    found: dict[str, dict[str, Row]] = {name: {} for name in design.KIND_OF}
    for line in RESULTS.read_text().splitlines() if RESULTS.exists() else ():
        row = json.loads(line)
        found[row["candidate"]][row["what"]] = row
    return found


def written_job(name: str) -> tuple[str, Row] | None:
    """Its code, or "" for the starter's, and its settings."""
    if "@" in name:  # Conversations with tools are long, so batches of 8 leave only a few steps.
        return "", {"supervised.batch_size": 2}
    if not hasattr(screen_job, bare := name.rpartition(":")[2]):
        return None
    code = Path(screen_job.__file__).read_text()
    return f"{code}\nCANDIDATE = {bare!r}\n", {"supervised.batch_size": 4}


def floor_of(rows: dict[str, Row]) -> list[float]:
    found: list[list[float]] = [
        rows[key]["values"] for key in ("facts", "untrained") if key in rows
    ]
    return max(found, key=fmean)


def standing(name: str, rows: dict[str, Row]) -> str:
    """`member`, why it is none, or `needs` and what has yet to be measured."""
    if "facts" not in rows:
        return "needs facts"
    if rows["facts"]["hidden_items"] < design.HIDDEN_ITEMS:
        return "too few items"
    if fmean(floor := floor_of(rows)) >= design.HIGHEST_FLOOR:
        return "floor too high"
    jobs = [rows[what]["values"] for what in ("starter", "written") if what in rows]
    if any(aitai.paired_gain(floor, values).low > 0 for values in jobs):
        return "member" if "untrained" in rows else "needs untrained"
    return (
        "no gain"
        if (last := "written" if written_job(name) else "starter") in rows
        else f"needs {last}"
    )


def measure(name: str, trainer: aitai.InnerTrainer, only_facts: bool) -> Iterator[Row]:
    """What a candidate still needs, one measurement at a time. Each is stored as it comes."""
    candidate = None
    while (needs := standing(name, read()[name])).startswith("needs "):
        what = needs.removeprefix("needs ")
        if only_facts and what != "facts":
            return
        candidate = candidate or Candidate(name, trainer)
        if what in ("facts", "untrained"):
            found = candidate.facts() if what == "facts" else candidate.score()
        else:
            found = candidate.train(*written_job(name) or ())
        values = [int(v) if v in (0, 1) else round(v, 2) for v in found.pop("values")]
        row = {"candidate": name, "what": what, **found, "values": values}
        with RESULTS.open("a") as file:
            print(json.dumps(row, separators=(",", ":")), file=file)
        yield row


def table() -> Iterator[str]:
    yield "| Candidate | Kind | Side | Floor | Starter | Written | Standing |\n" + "|---" * 7 + "|"
    for name, rows in sorted(read().items(), key=lambda pair: (design.KIND_OF[pair[0]], pair[0])):
        jobs = (rows[what]["values"] if what in rows else () for what in ("starter", "written"))
        scores = [f"{fmean(v):.2f}" if v else "" for v in (floor_of(rows) if rows else (), *jobs)]
        side = "held out" if design.is_held_out(name) else "training"
        yield f"| {' | '.join([name, design.KIND_OF[name], side, *scores, standing(name, rows)])} |"


def preset() -> str:
    """The benchmark's settings, which `aitai eval --config` takes."""
    standings = {name: standing(name, rows) for name, rows in read().items()}
    members = [name for name, said in standings.items() if said == "member"]
    held = [name for name in members if design.is_held_out(name)]
    training = [name for name in members if name not in held]
    unfinished = sum(said.startswith("needs") for said in standings.values())
    if unfinished or len(training) < design.FEWEST_TRAINING or len(held) < design.FEWEST_HELD_OUT:
        raise click.ClickException(
            f"The benchmark needs {design.FEWEST_TRAINING} training members and "
            f"{design.FEWEST_HELD_OUT} held out. It has {len(training)} and {len(held)}, and "
            f"{unfinished} candidates have yet to be screened."
        )
    tiers = dict(name.split("@") for name in members if "@" in name)
    training, held = ([name.partition("@")[0] for name in side] for side in (training, held))
    own = {
        "steps": len(training),
        "families": tomlkit.item(sorted(training)).multiline(True),
        "family_tiers": tiers,
        "held_out": {"episodes": 1, "families": tomlkit.item(sorted(held)).multiline(True)},
    }
    return (
        f"# The benchmark for agents that train models, version {design.VERSION}.\n"
        f"# examples/bench/screen.py writes it.\n{tomlkit.dumps(own | design.SETTINGS)}"
    )


@click.command()
@click.argument("candidates", nargs=-1, type=click.Choice(list(read())), metavar="[NAME]...")
@click.option("--minutes", type=float, help="Start no measurement after this long.")
@click.option("--facts", is_flag=True, help="Measure only what needs no model.")
@click.option("--preset", "as_preset", is_flag=True, help="Print the benchmark's settings.")
def main(candidates: Sequence[str], minutes: float | None, facts: bool, as_preset: bool) -> None:
    """Measure what screen.jsonl lacks of these candidates, or of all, and print the table."""
    if as_preset:
        click.echo(preset())
        return
    end = time.monotonic() + 60 * (float("inf") if minutes is None else minutes)
    trainer = aitai.RunPlugins(aitai.load_settings(**design.SETTINGS)).inner_trainer
    rows = (row for name in candidates or read() for row in measure(name, trainer, facts))
    while time.monotonic() < end and (row := next(rows, None)):
        click.echo(f"{row['candidate']}, {row['what']}: {fmean(row['values']):.2f}", err=True)
    click.echo("\n".join(table()))


if __name__ == "__main__":
    main()
