"""What a model's files say of it. One that the engine can't train is refused before any work."""

from pathlib import Path
from typing import Any

import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import aitai_hub
from aitai import AitaiError, ModelInfo

_UNLIMITED = 2**17  # For a model with no positions, such as Mamba.


def describe(model: str, revision: str | None = None) -> ModelInfo:
    info = aitai_hub.describe(model, revision)
    config, _ = transformers.PreTrainedConfig.get_config_dict(aitai_hub.fetch(model, info.revision))
    if (kind := config.get("model_type")) not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        raise AitaiError(
            f"'{model}' is a {kind} model, which transformers {transformers.__version__} can't "
            "load as a causal language model. Code that comes with a model is never run."
        )
    if config.get("quantization_config"):
        raise AitaiError(f"'{model}' is quantized. Name the model that it was made from.")
    return info


def tokenizer(model: str, folder: Path) -> Any:
    found = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if not found.chat_template:
        raise AitaiError(f"'{model}' has no chat template. Use an instruction-tuned model.")
    return found


def context(config: Any) -> int:
    """The longest conversation, in tokens."""
    config = config.get_text_config(decoder=True)
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        # Past this, every position is encoded anew, and a cache of the earlier ones is wrong.
        return int(rope["original_max_position_embeddings"])
    length = getattr(config, "max_position_embeddings", None) or 0
    return length if length > 0 else _UNLIMITED
