"""Where the coder's model is, and what it costs."""

import os
from typing import Annotated, Any, Literal

from pydantic import Field

from aitai import Adjustable, Settings

OPENAI = "https://api.openai.com/v1"
_OPENAI_KEY = "OPENAI_API_KEY"


class EndpointSettings(Settings):
    model: str = ""
    """A model on an OpenAI-compatible endpoint. Default: the outer trainer's, which learns."""
    base_url: Annotated[str, Adjustable] = Field(default="", pattern=r"^(https?://[^@?\s]+)?$")
    """Such as http://localhost:8000/v1. Default: OpenAI's."""
    api: Annotated[Literal["auto", "chat", "responses"], Adjustable] = "auto"
    """Chat completions, or the Responses API. With auto, that at OpenAI and chat elsewhere."""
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
        return self.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI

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
