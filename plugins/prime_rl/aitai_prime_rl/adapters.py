"""prime-rl's LoRA files in peft's format, and the checks on them before they are scored."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, deserialize
from safetensors.numpy import save_file

import aitai_hub
from aitai import JobError, ModelInfo

MAX_RANK = 64
_CONFIG, _TENSORS = "adapter_config.json", "adapter_model.safetensors"
_PREFIX = "base_model.model."


def convert(source: Path, target: Path, model: ModelInfo) -> None:
    config, tensors = _read(source)
    _write(
        target,
        config,
        {_PREFIX + name.removeprefix(_PREFIX): t for name, t in tensors.items()},
        model,
    )


def checked_copy(source: Path, target: Path, model: ModelInfo, base: Path) -> None:
    """Only the tensors, the rank and alpha get through, and only if they fit the base model."""
    try:
        config, tensors = _read(source)
    except FileNotFoundError as error:
        raise JobError(f"The weights can't be read: {error!r}") from None
    if {name: tensor.shape for name, tensor in tensors.items()} != _shapes(base, config[0]):
        raise JobError(f"The weights aren't a LoRA of rank {config[0]} for {model.name}.")
    _write(target, config, tensors, model)


def _read(folder: Path) -> tuple[tuple[int, float], dict[str, NDArray[np.float32]]]:
    shape = aitai_hub.lora_shape((folder / _CONFIG).read_bytes(), MAX_RANK)
    try:
        tensors = {
            name: _floats(each["dtype"], bytes(each["data"])).reshape(each["shape"])
            for name, each in deserialize((folder / _TENSORS).read_bytes())
        }
    except (ValueError, KeyError, TypeError, OverflowError, SafetensorError) as error:
        raise JobError(f"The weights can't be read: {error!r}") from None
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise JobError("The weights hold a NaN or an infinity. Lower the learning rate.")
    return shape, tensors


def _floats(kind: str, data: bytes) -> NDArray[np.float32]:
    if kind == "BF16":  # The upper half of a float32, which numpy has no type for.
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, {"F32": np.float32, "F16": np.float16}[kind]).astype(np.float32)


def _write(
    folder: Path,
    shape: tuple[int, float],
    tensors: dict[str, NDArray[np.float32]],
    model: ModelInfo,
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": model.name,
        "revision": None if Path(model.name).is_dir() else model.revision,
        "r": shape[0],
        "lora_alpha": shape[1],
        "target_modules": sorted({name.split(".")[-3] for name in tensors if name.count(".") > 1}),
    }
    (folder / _CONFIG).write_text(json.dumps(config, indent=1))
    save_file(tensors, folder / _TENSORS, metadata={"format": "pt"})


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
