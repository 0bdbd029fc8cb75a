"""The coder, the guided agent, and controls that learn nothing."""

from collections.abc import Callable

from aitai import Agent, hookimpl
from aitai_agents.coder import Coder
from aitai_agents.controls import Noop, Random, Starter
from aitai_agents.fixed import Fixed
from aitai_agents.given import Given
from aitai_agents.grid import Grid
from aitai_agents.guided import Guided
from aitai_agents.pilot_result import PilotResult
from aitai_agents.turn_by_turn import TurnByTurn

__all__ = ["PilotResult", "TurnByTurn"]


@hookimpl
def register_agents(register: Callable[[type[Agent]], None]) -> None:
    for agent in (Coder, Guided, Noop, Starter, Random, Fixed, Given, Grid):
        register(agent)
