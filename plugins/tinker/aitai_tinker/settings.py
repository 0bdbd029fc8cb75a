"""The defaults are those of the "AI Trains AI" experiment."""

import os
from typing import Annotated

from pydantic import Field

from aitai import Adjustable, Settings

Price = Annotated[float | None, Field(ge=0), Adjustable]


class TinkerSettings(Settings):
    model: str = "Qwen/Qwen3.6-35B-A3B"
    """The agent's base model."""
    renderer: str = ""
    """The cookbook's name for its chat format. Default: the one that the cookbook recommends."""
    lr: float = Field(default=4e-5, gt=0)
    """Adam's learning rate."""
    lora_rank: int = Field(default=8, ge=1)
    """The rank of the agent's adapter."""
    temperature: float = Field(default=1.0, gt=0)
    """For the agent's replies."""
    max_context: int | None = Field(default=None, ge=1)
    """Tokens in an episode, with its prompts. Default: the model's limit on Tinker."""
    base_url: Annotated[str | None, Adjustable] = Field(default=None, pattern=r"^https?://[^@?]+$")
    """Default: $TINKER_BASE_URL, or else the hosted service."""
    usd_per_million_prefill: Price = None
    """Set all three prices, or none. Default: Tinker's public list."""
    usd_per_million_sample: Price = None
    """For tokens that the agent writes."""
    usd_per_million_train: Price = None
    """For tokens in an update."""

    @property
    def url(self) -> str | None:
        """Read each time, since the SDK keeps its first client for an address of None."""
        return self.base_url or os.environ.get("TINKER_BASE_URL")
