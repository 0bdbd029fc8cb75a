"""A reward component that pays for models whose answers can be read, right or wrong."""

from collections.abc import Callable

import aitai


class WellFormed(aitai.RewardComponent):
    """The share of hidden items on which the trained model gave an answer at all."""

    name = "well_formed"

    class Settings(aitai.Settings):
        count_cut_off: bool = True
        """Whether running into a cap counts as giving no answer."""

    settings: Settings

    def score(self, episode: aitai.EpisodeRecord) -> float:
        if not episode.failures or not episode.n:
            return 0.0
        cut_off = episode.failures["cut_off"] if self.settings.count_cut_off else 0
        return 1 - (episode.failures["format"] + cut_off) / episode.n

    def advice(self) -> str:
        return "Your model should always end with an answer."


@aitai.hookimpl
def register_rewards(register: Callable[[type[aitai.RewardComponent]], None]) -> None:
    register(WellFormed)
