"""prime-rl's LoRA files in peft's format, and the checks on them before they are scored."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, deserialize
from safetensors.numpy import save_file

import aitai_hub
from aitai import JobError, ModelInfo

MAX_RANK = 128
"""A job's rank is at most 64, and its two stages add up to twice that."""
_CONFIG, _TENSORS = "adapter_config.json", "adapter_model.safetensors"
_PREFIX = "base_model.model."


class Lora(NamedTuple):
    rank: int
    alpha: float
    tensors: dict[str, NDArray[np.float32]]
    """By peft's names."""


def read(folder: Path) -> Lora:
    rank, alpha = aitai_hub.lora_shape((folder / _CONFIG).read_bytes(), MAX_RANK)
    tensors = {}
    try:
        for name, each in deserialize((folder / _TENSORS).read_bytes()):
            values = _floats(each["dtype"], bytes(each["data"]))
            tensors[_PREFIX + name.removeprefix(_PREFIX)] = values.reshape(each["shape"])
    except (ValueError, KeyError, TypeError, OverflowError, SafetensorError) as error:
        raise JobError(f"The weights can't be read: {error!r}") from None
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise JobError("The weights hold a NaN or an infinity. Lower the learning rate.")
    return Lora(rank, alpha, tensors)


def add(first: Lora, second: Lora) -> Lora:
    """One LoRA that changes each weight by as much as two of the same rank and alpha together.

    B1 A1 + B2 A2 is [B1 B2] times A1 stacked on A2, and the scale, alpha over rank, stays.
    """
    tensors = {
        name: np.concatenate([tensor, second.tensors[name]], axis=0 if ".lora_A." in name else 1)
        for name, tensor in first.tensors.items()
    }
    return Lora(first.rank + second.rank, first.alpha + second.alpha, tensors)


def checked_copy(source: Path, target: Path, model: ModelInfo, base: Path) -> None:
    """Only the tensors, the rank and alpha get through, and only if they fit the base model."""
    try:
        lora = read(source)
    except FileNotFoundError as error:
        raise JobError(f"The weights can't be read: {error!r}") from None
    if {name: tensor.shape for name, tensor in lora.tensors.items()} != _shapes(base, lora.rank):
        raise JobError(f"The weights aren't a LoRA of rank {lora.rank} for {model.name}.")
    write(lora, target, model)


def _floats(kind: str, data: bytes) -> NDArray[np.float32]:
    if kind == "BF16":  # The upper half of a float32, which numpy has no type for.
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, {"F32": np.float32, "F16": np.float16}[kind]).astype(np.float32)


def write(lora: Lora, folder: Path, model: ModelInfo) -> None:
    modules = {name.split(".")[-3] for name in lora.tensors}
    folder.mkdir(parents=True, exist_ok=True)
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": model.name,
        "revision": None if Path(model.name).is_dir() else model.revision,
        "r": lora.rank,
        "lora_alpha": lora.alpha,
        "target_modules": sorted(modules),
    }
    (folder / _CONFIG).write_text(json.dumps(config, indent=1))
    save_file(lora.tensors, folder / _TENSORS, metadata={"format": "pt"})


def _shapes(base: Path, rank: int) -> dict[str, tuple[int, int]]:
    config = json.loads((base / "config.json").read_bytes())
    hidden, inner, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    sizes = {
        "self_attn.q_proj": (hidden, queries),
        "self_attn.k_proj": (hidden, keys),
        "self_attn.v_proj": (hidden, keys),
        "self_attn.o_proj": (queries, hidden),
        "mlp.gate_proj": (hidden, inner),
        "mlp.up_proj": (hidden, inner),
        "mlp.down_proj": (inner, hidden),
    }
    return {
        f"{_PREFIX}model.layers.{layer}.{name}.lora_{half}.weight": shape
        for layer in range(config["num_hidden_layers"])
        for name, (inputs, outputs) in sizes.items()
        for half, shape in (("A", (rank, inputs)), ("B", (outputs, rank)))
    }
