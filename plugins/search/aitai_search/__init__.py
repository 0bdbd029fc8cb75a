"""The `search` agent: Optuna over the starter job's choices, with no language model."""

from collections.abc import Callable
from typing import Literal

from pydantic import Field

import aitai
from aitai import Agent, DrivingAgent, OpenEpisode, RunSettings, derive_seed, hookimpl


class Search(DrivingAgent):
    """Pilots the starter job's choices as Optuna suggests, and submits the best."""

    name = "search"
    writes_code = False
    uses_pilots = True

    class Settings(aitai.Settings):
        sampler: Literal["tpe", "random"] = "tpe"
        """How the next pilot is chosen: near those that scored best, or at random."""
        startup_pilots: int = Field(default=2, ge=1)
        """How many results TPE waits for, drawing at random meanwhile. The starter's is one."""

    settings: Settings

    def missing(self, run: RunSettings) -> list[str]:
        if run.episode.pilots:
            return []
        return ["The search agent learns from pilots. Allow some: --set episode.pilots=4"]

    async def drive(self, episode: OpenEpisode) -> None:
        from aitai_search.piloting import pilot_and_submit
        from aitai_search.study import ChoiceStudy

        study = ChoiceStudy(
            episode.choices,
            sampler=self.settings.sampler,
            startup=self.settings.startup_pilots,
            seed=derive_seed(episode.episode.seed, "search"),
            earlier=episode.earlier_pilots,
        )
        await pilot_and_submit(episode, study)


@hookimpl
def register_agents(register: Callable[[type[Agent]], None]) -> None:
    register(Search)
