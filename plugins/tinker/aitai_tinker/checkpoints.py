"""A checkpoint's folder holds only the names under which Tinker keeps its weights."""

import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from pydantic import ValidationError
from tinker_cookbook import weights as cookbook_weights

from aitai import AitaiError, UsageError, read_text, write_json
from aitai_tinker.service import Saved, explained
from aitai_tinker.settings import TinkerSettings

FILE = "tinker.json"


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
