"""A capable language model that writes the whole job: environment, rubric, data and settings."""

import os
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

import aitai
from aitai import Adjustable, Agent, AitaiError, Brief, Choice, Expense, Policy, RunSettings

_OPENAI, _OPENAI_KEY = "https://api.openai.com/v1", "OPENAI_API_KEY"
_PROMPT_TOKENS, _COMPLETION_TOKENS = 60_000, 8_000


class EndpointSettings(aitai.Settings):
    model: str = ""
    """A model on an OpenAI-compatible endpoint. Default: the outer trainer's, which learns."""
    base_url: Annotated[str, Adjustable] = Field(default="", pattern=r"^(https?://[^@?\s]+)?$")
    """Such as http://localhost:8000/v1. Default: OpenAI's."""
    api_key_env: Annotated[str, Adjustable] = Field(default="", pattern=r"^([A-Z_][A-Z0-9_]*)?$")
    """The variable that holds the key. Default: OPENAI_API_KEY for OpenAI, and none elsewhere."""
    temperature: float | None = Field(default=None, ge=0)
    """Default: the endpoint's."""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """More fields for each request, such as reasoning_effort."""
    retries: Annotated[int, Adjustable] = Field(default=6, ge=0)
    """For a request that times out or gets a 429 or a 5xx, with growing waits."""
    timeout_seconds: Annotated[float, Adjustable] = Field(default=600.0, gt=0)
    """For one request."""
    usd_per_million_input: Annotated[float | None, Adjustable] = Field(default=None, ge=0)
    """Your price for prompt tokens."""
    usd_per_million_output: Annotated[float | None, Adjustable] = Field(default=None, ge=0)
    """Your price for completion tokens, thinking included."""

    @property
    def url(self) -> str:
        return self.base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI

    @property
    def key_variable(self) -> str:
        """A key for OpenAI goes to no other host unless it is named."""
        return self.api_key_env or ("" if self.base_url else _OPENAI_KEY)

    def usd(self, prompt: int, completion: int) -> float | None:
        if self.usd_per_million_input is None or self.usd_per_million_output is None:
            return None
        return (
            prompt * self.usd_per_million_input + completion * self.usd_per_million_output
        ) / 1e6


class Coder(Agent):
    """Writes the environment, rubric, data and settings itself. It needs a capable model."""

    name = "coder"
    starts_from = "template"
    Settings = EndpointSettings
    settings: EndpointSettings

    def __init__(self, settings: aitai.Settings | None = None) -> None:
        super().__init__(settings)
        self.learns = not self.settings.model

    def missing(self, run: RunSettings) -> list[str]:
        settings, found = self.settings, []
        if self.learns:
            if settings.base_url:
                return ["agents.coder.base_url is set, so set agents.coder.model too."]
            if not run.outer_trainer:
                return [
                    "The coder agent needs a capable model. Set agents.coder.model, with "
                    "agents.coder.base_url unless it is OpenAI's, or set outer_trainer=tinker."
                ]
            return []
        if (name := settings.key_variable) and not os.environ.get(name, "").strip():
            found.append(f"The variable {name} is not set. It holds the key for {settings.url}.")
        if run.max_usd is not None and settings.usd(0, 0) is None:
            found.append(
                "--max-usd needs your prices: set agents.coder.usd_per_million_input and "
                "agents.coder.usd_per_million_output, to 0 if the endpoint is free."
            )
        return found

    def estimate(self, run: RunSettings, episodes: int) -> list[Expense]:
        usd = self.settings.usd(_PROMPT_TOKENS, _COMPLETION_TOKENS)
        if self.learns or not (usd or (usd is None and self.settings.url == _OPENAI)):
            return []
        tokens = f"{_PROMPT_TOKENS:,} tokens read and {_COMPLETION_TOKENS:,} written in an episode"
        assumed = tokens if usd else "nothing, since its prices are not set"
        return [Expense(what=self.settings.model, usd=episodes * (usd or 0), assumptions=assumed)]

    def policy(self, brief: Brief, choices: Sequence[Choice], model: Policy | None) -> Policy:
        if not self.learns:
            from aitai_agents.endpoint import Endpoint

            return Endpoint(self.settings)
        if model is None:
            raise AitaiError("The coder agent needs a model from an outer trainer.")
        return model
