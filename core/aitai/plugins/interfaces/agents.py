"""Who writes jobs, and with which tools."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import ClassVar, Literal

from aitai.chat.messages import Policy
from aitai.jobs.brief import Brief
from aitai.jobs.choice import Choice
from aitai.plugins.interfaces.plugin import Plugin


class Agent(Plugin, ABC):
    learns: bool = False
    """Whether it has a model for the outer trainer to update."""
    weights: ClassVar[Path | None] = None
    """The adapter that it starts from, unless a run names another."""
    starts_from: ClassVar[Literal["starter", "template"]] = "starter"
    """What its workspace holds at first."""
    writes_code: ClassVar[bool] = True
    """False only if its jobs can hold nothing but shipped code, which may run unconfined."""
    uses_pilots: ClassVar[bool] = False
    """Whether it can learn from pilots. A workflow may then give it some unasked."""
    confined: ClassVar[bool] = True
    """False for a program that can read the run's folder. Its results are marked as such."""

    @abstractmethod
    def policy(self, brief: Brief, choices: Sequence[Choice], model: Policy | None) -> Policy:
        """The policy for one episode. `model` is the outer trainer's, if the agent learns."""


class EpisodeTool(Plugin, ABC):
    """One more tool for agents, in runs that name it in `episode.tools`."""

    @abstractmethod
    def bind(self, brief: Brief, workspace: Path) -> Callable[..., Awaitable[str]]:
        """The tool for one episode. Its parameters and its docstring are what the agent sees."""
