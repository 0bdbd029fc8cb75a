"""The engine's settings, and the models that it is known to train."""

from typing import Literal

from pydantic import Field

from aitai import Settings

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = (SMALL, "HuggingFaceTB/SmolLM2-360M-Instruct")
ARCHITECTURES = ("llama", "qwen3")


class EngineSettings(Settings):
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """`auto` takes CUDA, then MPS, then the CPU."""
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    """The base model's precision. `auto` is bfloat16 on CUDA, and on CPUs that compute in it."""
    pack_weights: bool = True
    """Has no effect. It is accepted so that older settings and stored runs still load."""
    batch_size: int = Field(default=32, ge=1)
    """Conversations sampled at once. On a CPU, the agent's are sampled one by one."""
    micro_batch_tokens: int = Field(default=384, ge=16)
    """About how many tokens' activations a backward pass holds. Lower it to save memory."""


class OuterSettings(EngineSettings):
    model: str = SMALL
    """The agent's base model: a Hub id or a folder."""
    lr: float = Field(default=3e-4, gt=0)
    """AdamW's learning rate."""
    lora_rank: int = Field(default=8, ge=1)
    """The rank of the agent's adapter."""
    max_norm: float = Field(default=1.0, gt=0)
    """The gradient's norm is clipped to this."""
