"""Measures what the starter job teaches. docs/results.md and docs/families.md give the figures."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

import click

import aitai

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


@click.command()
@click.option("--family", "families", multiple=True, default=["multi_hop"])
@click.option("--rubric", "rubrics", multiple=True, default=["starter"], type=click.Choice(RUBRICS))
@click.option("--seed", "seeds", multiple=True, default=[0], type=int)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE")
def main(families: list[str], rubrics: list[str], seeds: list[int], overrides: list[str]) -> None:
    """Train one job for each family, seed and rubric, and print a line of JSON for each."""
    for family in families:
        for seed in seeds:
            settings = aitai.load_settings(seed=seed, overrides=overrides)
            for rubric in rubrics:
                about = {"family": family, "seed": seed, "rubric": rubric}
                click.echo(json.dumps(about | measure(family, rubric, settings)))


if __name__ == "__main__":
    main()
