"""A control that makes the same choices on every task."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import Field

import aitai
from aitai import (
    Agent,
    Brief,
    Choice,
    Policy,
    Request,
    RunSettings,
    Setup,
    Value,
    closest,
    same_answer,
)
from aitai_agents.chooser import Chooser


class Fixed(Agent):
    """Makes the choices that its settings give, whatever the task."""

    name = "fixed"
    writes_code = False

    class Settings(aitai.Settings):
        choices: dict[str, Value] = Field(default_factory=dict)
        """An option for each choice, such as lr = 8e-4. The others stay as in the starter job."""

    settings: Settings

    def missing(self, run: RunSettings) -> list[str]:
        if not self.settings.choices:
            return ["The fixed agent has no choices. Set some: --set agents.fixed.choices.lr=8e-4"]
        setup, found = Setup(run), dict[str, None]()
        for family in setup.families + (setup.held_out_families if run.held_out.every else []):
            with tempfile.TemporaryDirectory(prefix="aitai-") as folder:
                rules = setup.rules(family)
                offered = setup.job_format.write_starter(Path(folder), family, run.tier, rules, 0)
            found |= dict.fromkeys(self._faults(offered, family.name))
        return list(found)

    def policy(self, brief: Brief, choices: Sequence[Choice], model: Policy | None) -> Policy:
        async def pick(request: Request, baselines: dict[str, float]) -> dict[str, str]:
            return {c.name: option for c in choices if (option := self._option(c))}

        return Chooser(choices, pick)

    def _option(self, choice: Choice) -> str | None:
        wanted = str(self.settings.choices.get(choice.name, ""))
        return next((option for option in choice.options if same_answer(option, wanted)), None)

    def _faults(self, offered: Sequence[Choice], family: str) -> Iterator[str]:
        known = {choice.name: choice for choice in offered}
        for name, wanted in self.settings.choices.items():
            if name not in known:
                guess = closest(name, known)
                hint = f"Did you mean '{guess}'?" if guess else f"It has {', '.join(known)}."
                yield f"The starter job has no choice '{name}'. {hint}"
            elif self._option(known[name]) is None:
                options = ", ".join(known[name].options)
                yield f"On {family}, the choice {name} can't be {wanted}. Choose from: {options}."
