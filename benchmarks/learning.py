"""Measures what the starter job teaches. docs/results.md and docs/families.md give the figures.

Each measurement is a line of `--out`, and one that is already there isn't made again.
"""

import json
import re
import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import click

import aitai

# The stages of each arm. `rl` stops at the tokens that `both` took, and `rl-full` doesn't.
ARMS = {"both": "supervised,rl", "supervised": "supervised", "rl": "rl", "rl-full": "rl"}
# Each replaces the whole rubric of the starter job, and nothing else.
RUBRICS = {
    "starter": None,
    "random": "random.random()",
    "format": "float(not trace.is_truncated and final_answer(trace.last_reply) is not None)",
}


def replace_rubric(job: Path, expression: str) -> None:
    path = job / "job_env.py"
    only = f"    @vf.reward\n    async def only(self, trace):\n        return {expression}\n\n\n"
    text, count = re.subn(r"(?s)    @vf\.reward\n.*?\n\n\n(?=def )", only, path.read_text())
    if count != 1:
        raise click.ClickException("The starter's rubric isn't where this script looks for it.")
    path.write_text(text.replace("import json\n", "import json\nimport random\n"))


def measure(family: str, rubric: str, settings: aitai.RunSettings) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        job = Path(scratch, "job")
        aitai.new_job(job, family, settings)
        if expression := RUBRICS[rubric]:
            replace_rubric(job, expression)
        [episode] = aitai.run_job(job, family, settings, Path(scratch, "run")).episodes()
    fields = {"outcome", "error", "pre", "post", "gain", "failures", "usage"}
    return episode.model_dump(include=fields)


class Results:
    """The lines of a file, or only this call's if there is none."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self._rows: list[dict[str, Any]] = [json.loads(line) for line in lines]

    def of(self, about: dict[str, Any]) -> dict[str, Any]:
        """Measures it, unless that has been done."""
        for row in self._rows:
            if about.items() <= row.items():
                return row
        overrides = [*about["set"], f"tier={about['tier']}", f"job.stages={ARMS[about['arm']]}"]
        if about["arm"] == "rl":
            tokens = self.of(about | {"arm": "both"})["usage"]["tokens"]
            overrides.append(f"job.max_tokens={tokens}")
        settings = aitai.load_settings(seed=about["seed"], overrides=overrides)
        row = about | measure(about["family"], about["rubric"], settings)
        if row["outcome"] == "lost":
            raise click.ClickException(row["error"])
        self._rows.append(row)
        if self._path:
            with self._path.open("a") as file:
                file.write(json.dumps(row) + "\n")
        return row


@click.command()
@click.option("--family", "families", multiple=True, default=["multi_hop"])
@click.option("--tier", default="easy")
@click.option("--arm", "arms", multiple=True, default=["both"], type=click.Choice(ARMS))
@click.option("--rubric", "rubrics", multiple=True, default=["starter"], type=click.Choice(RUBRICS))
@click.option("--seed", "seeds", multiple=True, default=[0], type=int)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="A JSONL file.")
def main(
    families: list[str],
    tier: str,
    arms: list[str],
    rubrics: list[str],
    seeds: list[int],
    overrides: list[str],
    out: Path | None,
) -> None:
    """Train one job for each family, seed, arm and rubric, and print a line of JSON for each."""
    results = Results(out)
    for family, seed, arm, rubric in product(families, seeds, arms, rubrics):
        about = {"family": family, "tier": tier, "seed": seed, "arm": arm, "rubric": rubric}
        click.echo(json.dumps(results.of(about | {"set": list(overrides)})))


if __name__ == "__main__":
    main()
