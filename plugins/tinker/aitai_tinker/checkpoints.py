"""A checkpoint's folder holds only the names under which Tinker keeps its weights."""

import tempfile
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from pydantic import ValidationError
from safetensors import safe_open
from tinker_cookbook import weights as cookbook_weights
from transformers import AutoConfig, AutoModelForCausalLM

from aitai import AitaiError, UsageError, read_text, write_json
from aitai_tinker.failures import explained
from aitai_tinker.service import Saved
from aitai_tinker.settings import TinkerSettings

FILE = "tinker.json"
_FOR_VLLM = """\
**Load it with vLLM, and not with transformers and peft.** Its matrices are named after layers that
`AutoModelForCausalLM` doesn't have for this model, so peft would leave them out, with no error.

```sh
vllm serve {model} --enable-lora --lora-modules agent=ADAPTER
```

tinker-cookbook made it for vLLM, and calls vLLM's support for a LoRA on experts experimental.
"""


def read(weights: str | Path) -> Saved:
    """From a checkpoint, or from an export's folder or Hub id."""
    try:
        path = (
            Path(weights, FILE) if Path(weights).is_dir() else hf_hub_download(str(weights), FILE)
        )
        return Saved.model_validate_json(read_text(Path(path)))
    except (AitaiError, OSError, ValidationError, ValueError) as error:
        raise UsageError(
            f"{weights} names no checkpoint on Tinker ({type(error).__name__} for its {FILE}). "
            "Tinker goes on only from an agent that was trained there."
        ) from None


def write(folder: Path, saved: Saved) -> None:
    write_json(folder / FILE, saved)


def export(checkpoint: Path, out: Path, settings: TinkerSettings) -> None:
    saved = read(checkpoint)
    if not saved.state_path:
        raise UsageError("The agent had not been updated by then, so it has no adapter.")
    with explained(), tempfile.TemporaryDirectory(prefix="aitai-") as raw:
        cookbook_weights.download(
            tinker_path=saved.state_path, output_dir=raw, base_url=settings.url
        )
        cookbook_weights.build_lora_adapter(
            base_model=saved.model, adapter_path=raw, output_path=str(out), trust_remote_code=False
        )
    write(out, saved)
    if not _peft_applies(out, saved.model):
        (out / "loading.md").write_text(_FOR_VLLM.format(model=saved.model), encoding="utf-8")


def _peft_applies(adapter: Path, model: str) -> bool:
    """Whether each of its matrices names a linear layer. peft skips any other without an error."""
    try:
        with torch.device("meta"):
            empty = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(model))
    except ValueError:  # An architecture that this transformers doesn't have.
        return False
    layers = {name for name, each in empty.named_modules() if isinstance(each, torch.nn.Linear)}
    with safe_open(adapter / "adapter_model.safetensors", "pt") as file:
        names = file.keys()
    return all(n.removeprefix("base_model.model.").partition(".lora_")[0] in layers for n in names)
