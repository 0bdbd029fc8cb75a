"""The agent `writer`, and the presets that train it. adapter/README.md is its model card."""

from collections.abc import Callable, Sequence
from pathlib import Path

from aitai import Agent, AitaiError, Brief, Choice, Policy, Preset, Reporter, RunSettings, hookimpl
from aitai_writer.showing import LastStep

_HERE = Path(__file__).parent


class Writer(Agent):
    """A small model that learned by RL to write whole jobs. It can go on learning."""

    name = "writer"
    learns = True
    starts_from = "template"
    weights = _HERE / "adapter"

    def missing(self, run: RunSettings) -> list[str]:
        if run.outer_trainer in ("", "torch"):
            return []
        return [f"The writer agent is a torch adapter, which '{run.outer_trainer}' can't load."]

    def policy(self, brief: Brief, choices: Sequence[Choice], model: Policy | None) -> Policy:
        if model is None:
            raise AitaiError("The writer agent needs a model from an outer trainer.")
        return model


@hookimpl
def register_agents(register: Callable[[type[Agent]], None]) -> None:
    register(Writer)


@hookimpl
def register_presets(register: Callable[[Preset], None]) -> None:
    register(training := Preset.from_toml(_HERE / "writer.toml"))
    one_step = {"agent": "writer", "steps": 1, "overlap": 0, "families": ["drills:drop_repeats"]}
    about = "What `make run` runs: the agent `writer` trains for one more step."
    register(Preset(name="demo", description=about, values=training.values | one_step))


@hookimpl
def register_reporters(register: Callable[[type[Reporter]], None]) -> None:
    register(LastStep)
