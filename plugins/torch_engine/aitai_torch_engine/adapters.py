"""LoRA adapters: where they go in a model, how they compute, and their files."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import peft
import torch
from peft.tuners import lora
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from transformers.pytorch_utils import Conv1D

import aitai_hub
from aitai import JobError, ModelInfo

_MAX_RANK = 1024


def targets(model: Any) -> list[str]:
    """The linear layers of the language model, but for its last. Short names where they will do."""
    inside = set(model.get_decoder().modules()) - {model.get_output_embeddings()}
    # A Mamba block may read its matrices without calling them, which would skip an adapter.
    for block in [each for each in inside if hasattr(each, "A_log") and hasattr(each, "D")]:
        inside -= {getattr(block, name, None) for name in ("x_proj", "dt_proj", "out_proj")}
    modules = dict(model.named_modules())
    linear = (torch.nn.Linear, Conv1D)
    names = [name for name, each in modules.items() if each in inside and isinstance(each, linear)]
    short = {name.rpartition(".")[2] for name in names}
    matched = [name for name in modules if name.rpartition(".")[2] in short]
    return sorted(short) if matched == names else names


@contextmanager
def fresh(model: Any, info: ModelInfo, rank: int, alpha: float, seed: int) -> Iterator[Any]:
    """Put an untrained adapter in the model, for the length of the context."""
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=alpha,
        target_modules=targets(model),
        fan_in_fan_out=any(isinstance(each, Conv1D) for each in model.modules()),
        task_type="CAUSAL_LM",
        revision=None if Path(info.name).is_dir() else info.revision,
    )
    torch.manual_seed(seed)
    adapter = peft.get_peft_model(model, config)
    layers = [each for each in model.modules() if isinstance(each, lora.Linear)]
    for layer in layers:
        if type(base := layer.get_base_layer()) is torch.nn.Linear:
            down, up = layer.lora_A["default"].weight, layer.lora_B["default"].weight
            layer.forward = partial(_linear, base.weight, base.bias, down, up, alpha / rank)
    try:
        yield adapter.eval()
    finally:
        adapter.unload()


def _linear(
    weight: Tensor, bias: Tensor | None, down: Tensor, up: Tensor, scale: float, inputs: Tensor
) -> Tensor:
    """peft's sum, made in place. An adapter's float32 weights compute in the model's precision."""
    rows = inputs.flatten(0, -2)
    low_rank = torch.nn.functional.linear(rows, down.to(rows.dtype))
    outputs = torch.nn.functional.linear(rows, weight, bias)
    outputs.addmm_(low_rank, up.to(rows.dtype).T, alpha=scale)
    return outputs.view(*inputs.shape[:-1], len(weight))


@contextmanager
def merged(model: Any) -> Iterator[None]:
    """For sampling: one product in a layer, where there were three. The weights are copies."""
    layers = [each for each in model.modules() if isinstance(each, lora.Linear)]
    apart = {layer: layer.forward for layer in layers if isinstance(layer.forward, partial)}
    try:
        for layer, forward in apart.items():
            weight, bias, down, up, scale = forward.args
            with torch.no_grad():
                whole = torch.addmm(weight.T, down.T, up.T, alpha=scale).T
            layer.forward = partial(torch.nn.functional.linear, weight=whole, bias=bias)
        yield
    finally:
        for layer, forward in apart.items():
            layer.forward = forward


def shape(folder: Path) -> tuple[int, float]:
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
