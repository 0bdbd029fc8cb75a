"""What an agent is asked to write a job for."""

from aitai.base.models import Frozen
from aitai.chat.messages import Message
from aitai.jobs.job import Rules


class Brief(Frozen):
    family: str
    tier: str
    seed: int
    """Picks its dev items and the starter job's train items."""
    rules: Rules
    messages: tuple[Message, ...]


class Episode(Frozen):
    """One agent's attempt at one brief, before it is played."""

    id: str
    step: int
    group: int
    seed: int
    brief: Brief
    evaluation: bool = False
    """Whether it measures the agent after `step`, and teaches it nothing."""
