"""Loads base models onto a device, and puts LoRA adapters on them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from peft.helpers import disable_input_dtype_casting
from safetensors import SafetensorError
from safetensors.torch import load_file

import aitai_hub
from aitai import AitaiError, JobError, ModelInfo
from aitai_torch_engine.forward import ATTENTION
from aitai_torch_engine.settings import EngineSettings

_MAX_RANK = 1024
LORA_TARGETS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


def hardware(settings: EngineSettings) -> tuple[str, str]:
    """The device and the precision that the settings come to on this machine."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    device = (
        next(d for d in present if present[d]) if settings.device == "auto" else settings.device
    )
    if not present[device]:
        raise AitaiError(
            f"torch finds no '{device}' device. Set the torch engine's device to auto."
        )
    if settings.dtype != "auto":
        return device, settings.dtype
    if device == "cuda":
        fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        fast = device == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return device, "bfloat16" if fast else "float32"


@dataclass(frozen=True)
class Base:
    """An untrained model. Adapters come and go; its own weights never change."""

    info: ModelInfo
    model: Any
    tokenizer: Any

    @classmethod
    def load(cls, info: ModelInfo, settings: EngineSettings) -> "Base":
        transformers.logging.disable_progress_bar()
        device, dtype = hardware(settings)
        folder = aitai_hub.fetch(info.name, info.revision)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        if not tokenizer.chat_template:
            raise AitaiError(f"'{info.name}' has no chat template. Use an instruction-tuned model.")
        model = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=getattr(torch, dtype), attn_implementation=ATTENTION
        )
        if "sliding_attention" in (getattr(model.config, "layer_types", None) or ()):
            raise AitaiError(f"'{info.name}' has sliding-window layers, which the engine lacks.")
        model.activation_checkpointing_enable()
        model.disable_input_require_grads()
        # Adapters then name the model as its users know it, and not by a path into a cache.
        model.name_or_path = model.config.name_or_path = info.name
        model.to(device).eval().requires_grad_(False)
        return cls(info, model, tokenizer)

    @contextmanager
    def with_lora(self, rank: int, alpha: float, seed: int = 0) -> Iterator[Any]:
        """Put a fresh adapter in `self.model`, for the length of the context."""
        config = peft.LoraConfig(
            r=rank,
            lora_alpha=alpha,
            target_modules=LORA_TARGETS,
            task_type="CAUSAL_LM",
            revision=None if Path(self.info.name).is_dir() else self.info.revision,
        )
        torch.manual_seed(seed)
        adapter = peft.get_peft_model(self.model, config)
        try:
            with disable_input_dtype_casting(adapter):
                yield adapter.eval()
        finally:
            adapter.unload()

    @contextmanager
    def with_weights(self, folder: Path) -> Iterator[None]:
        """Put a saved adapter in `self.model`. Only its tensors, rank and alpha are read."""
        with self.with_lora(*lora_shape(folder)) as adapter:
            load(adapter, folder)
            yield


def lora_shape(folder: Path) -> tuple[int, float]:
    """A saved adapter's rank and alpha."""
    try:
        return aitai_hub.lora_shape((folder / "adapter_config.json").read_bytes(), _MAX_RANK)
    except OSError as error:
        raise JobError(f"The weights can't be read: {error!r}") from None


def load(adapter: Any, folder: Path) -> None:
    """Only safetensors are read, since other formats can run code."""
    try:
        tensors = load_file(folder / "adapter_model.safetensors")
    except (OSError, SafetensorError) as error:
        raise JobError(f"The weights can't be read: {error!r}") from None
    expected = peft.get_peft_model_state_dict(adapter, save_embedding_layers=False)
    if _shapes(tensors) != _shapes(expected):
        rank, name = adapter.active_peft_config.r, adapter.name_or_path
        raise JobError(f"The weights aren't a LoRA of rank {rank} for {name}.")
    if not all(tensor.float().isfinite().all() for tensor in tensors.values()):
        raise JobError("The weights hold a NaN or an infinity.")
    peft.set_peft_model_state_dict(adapter, tensors)


def trainable(adapter: Any) -> list[torch.nn.Parameter]:
    return [parameter for parameter in adapter.parameters() if parameter.requires_grad]


def save(adapter: Any, folder: Path) -> None:
    # Without the flag, peft asks the Hub whether the vocabulary changed.
    adapter.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)  # peft's model card, with every field blank


def _shapes(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}
