"""The engine's settings, and the models that it is known to train."""

from typing import Literal

from pydantic import Field

from aitai import Settings, ToolCalls

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = (SMALL, "HuggingFaceTB/SmolLM2-360M-Instruct")


class EngineSettings(Settings):
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """`auto` takes an NVIDIA GPU if a trial on it works, and else the CPU, also on a Mac."""
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    """The base model's precision. `auto` takes the faster, and a resumed run keeps its own."""
    as_exported: bool = False
    """On a CPU, a trained model answers in float32, as its export will. `teach` sets this."""
    tool_calls: ToolCalls = "auto"
    """How the model writes calls. `auto` is its own format if it has one, and else `compact`."""
    batch_size: int = Field(default=32, ge=1)
    """Conversations sampled at once. On a CPU, the agent's need `sample_together`."""
    micro_batch_tokens: int | None = Field(default=None, ge=16)
    """Tokens in one pass through the model. Default: 384, or 2048 on CUDA. It bounds memory."""
    cache_gb: float | None = Field(default=None, gt=0)
    """Sampling holds no more conversations than fit in this. Default: 2, or 30% of a CUDA GPU."""
    lookahead: int = Field(default=4, ge=0)
    """Guessed tokens that a reply may check in one pass. They save passes, and change no odds."""
    merge_adapters: bool = True
    """Whether a model of up to 1.5 GB samples from a faster copy, merged if float32."""
    share_cores: Literal["never", "scoring", "always"] = "scoring"
    """When a job uses fewer threads on a busy CPU. That is faster, and can change the rounding."""


class OuterSettings(EngineSettings):
    model: str = SMALL
    """The agent's base model: a Hub id or a folder."""
    lr: float = Field(default=3e-4, gt=0)
    """AdamW's learning rate."""
    lora_rank: int = Field(default=8, ge=1)
    """The rank of the agent's adapter."""
    max_norm: float = Field(default=1.0, gt=0)
    """The gradient's norm is clipped to this."""
    advantages: Literal["reward", "rank", "best"] = "reward"
    """What teaches the agent: a group's rewards, only their order, or only its best episodes."""
    sample_together: bool = False
    """Whether a CPU batches a step's episodes. It is faster, but a resumed run may round apart."""
