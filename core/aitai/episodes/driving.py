"""An agent that calls an episode's tools itself, where others give one reply at a time."""

from abc import abstractmethod
from collections.abc import Sequence

from aitai.base.errors import AitaiError
from aitai.chat.messages import Policy
from aitai.episodes.open_episode import OpenEpisode
from aitai.jobs.brief import Brief
from aitai.jobs.choice import Choice
from aitai.plugins.interfaces import Agent


class DrivingAgent(Agent):
    """A search, or a bridge to another program. No cap on turns or on its own tokens applies."""

    @abstractmethod
    async def drive(self, episode: OpenEpisode) -> None:
        """Call its tools until it is `closed`, or give up. Raise `ReplyLost` to have it `lost`."""

    def policy(self, brief: Brief, choices: Sequence[Choice], model: Policy | None) -> Policy:
        raise AitaiError(f"The {self.name} agent drives its episodes, and has no policy.")
