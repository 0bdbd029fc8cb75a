"""The trainer's settings, and the revisions that it is written for."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from aitai import Adjustable, Settings

# Commit 559b44772e47. It goes with the verifiers that aitai-verifiers-jobs pins, and a machine
# proves that it has the same one.
REVISION = "v0.8.1.dev67"
IMAGE = f"ghcr.io/primeintellect-ai/prime-rl:{REVISION}"
SOURCE_DIGEST = "b95f297779be9d26"
VLLM = "0.26.0"


class PrimeSettings(Settings):
    environment: Annotated[Path, Adjustable] = Path("/app/.venv")
    """The Python environment that has prime-rl and vLLM, on the worker's machine."""
    source_digest: str = SOURCE_DIGEST
    """A hash of prime-rl's source, since its image has no git history. Change it for your own."""
    gpu_memory_gb: float = Field(default=20.0, gt=0)
    """What a job may use of each GPU, whatever its size. A smaller GPU is refused."""
    max_context: int = Field(default=8192, ge=256)
    """Tokens in a conversation of the evaluation."""
    concurrency: int = Field(default=64, ge=1)
    """Conversations that are scored at once."""
    start_seconds: Annotated[float, Adjustable] = Field(default=900.0, gt=0)
    """A machine on which vLLM or prime-rl isn't up by then is replaced."""
