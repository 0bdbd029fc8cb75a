"""Writes the episodes that the agent first imitates, as a file for `aitai imitate`.

Their parts are model-written, in programs.toml. No job had been trained when they were written, so
an episode draws its base model and its settings evenly, and the start favours none.
"""

import json
import random
import sys
import textwrap
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aitai

PARTS = tomllib.loads(Path(__file__).with_name("programs.toml").read_text())
EPISODES_A_FAMILY, WORKING_SHARE, SLIP_SHARE = 8, 0.45, 0.15
BATCH_SIZES, RATES = (1, 2, 4, 8), ("4e-4", "8e-4", "1.6e-3", "3e-3")
SETTINGS, PROGRAM = "job.toml", "job_env.py"

Call = dict[str, Any]


def call(name: str, **arguments: str) -> Call:
    return {"name": name, "arguments": arguments}


def settings(rng: random.Random, models: tuple[str, ...]) -> str:
    return (
        f'model = "{rng.choice(models)}"\n[supervised]\nmax_steps = "auto"\n'
        f"batch_size = {rng.choice(BATCH_SIZES)}\nlr = {rng.choice(RATES)}\n"
        "[prime_rl]\nmax_steps = 0\n"
    )


def with_working(lines: str) -> str:
    return (
        ("import re\n\n" if "re.findall" in lines else "")
        + "def demonstrations(task):\n    for item in task.train:\n"
        + textwrap.indent(lines, " " * 8)
        + '        yield {"prompt": item.prompt, "completion": f"{work}\\nAnswer: {item.answer}"}\n'
    )


def calls(rng: random.Random, family: str, models: tuple[str, ...]) -> Iterator[Call]:
    workings = PARTS["workings"].get(family)
    plain = PARTS["anywhere" if workings else "with_tools"]
    if workings and rng.random() < WORKING_SHARE:
        program = with_working(rng.choice(workings))
    else:
        program = rng.choice(plain)
    files, repair = {SETTINGS: settings(rng, models), PROGRAM: program}, None

    if rng.random() < SLIP_SHARE:
        path, slip = rng.choice(
            [
                (path, each)
                for each in PARTS["slips"]
                for path in files
                if each["right"] in files[path]
            ]
        )
        # A writer mends the file, or gives up on its idea for a plain program.
        gives_up = path == PROGRAM and rng.random() < 0.5
        repair = call("write_file", path=path, content=plain[0] if gives_up else files[path])
        files[path] = files[path].replace(slip["right"], slip["wrong"], 1)

    for path, content in files.items():
        yield call("write_file", path=path, content=content)
    yield call("submit_job")
    if repair:
        yield from (repair, call("submit_job"))


def main(out: Path) -> None:
    bench, models = (
        aitai.load_settings(preset="bench"),
        aitai.load_settings(preset="writer").job.models,
    )
    rng = random.Random(0)
    episodes = [
        {"family": f"{name}@{bench.tier_of(name)}", "calls": list(calls(rng, name, models))}
        for name in bench.families
        for _ in range(EPISODES_A_FAMILY)
    ]
    aitai.write_text(out, "".join(json.dumps(episode) + "\n" for episode in episodes))
    print(f"Wrote {len(episodes)} episodes to {out}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
