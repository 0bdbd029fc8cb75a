"""Turns a job's settings into a configuration for prime-rl's `rl` program."""

from pathlib import Path
from typing import Any

from aitai import JobSpec

PROXY = "aitai_proxy"
PROXY_ENV = {
    "taskset": {"id": PROXY},
    # verifiers' default runtime is a hosted one.
    "agent": {"harness": {"id": PROXY}, "runtime": {"type": "subprocess"}},
}
RUN = "job"

# prime-rl refuses a key that its kind of schedule doesn't have.
_SCHEDULE_KEYS = {
    "constant": (),
    "cosine": ("warmup_steps",),
    "linear": ("warmup_steps", "decay_steps"),
}


def rl_config(
    job: JobSpec, *, model: Path, out: Path, thinking: bool, seed: int, gpu_share: float
) -> dict[str, Any]:
    """`model` is the folder of the pinned revision, since prime-rl has no key for a revision."""
    config: dict[str, Any] = {}
    settings = job.parameters
    for key, value in settings.items():
        table, _, leaf = key.rpartition(".")
        kept = ("type", *_SCHEDULE_KEYS[str(settings["trainer.scheduler.type"])])
        if table != "trainer.scheduler" or leaf in kept:
            _put(config, key, value)
    # Its default is 1024 in flight, which would be paid for and mostly thrown away.
    in_flight = 2 * int(settings["orchestrator.batch_size"])
    ours = {
        "model.name": str(model),
        "output_dir": str(out),
        "run.name": RUN,
        "weight_broadcast.type": "filesystem",
        "orchestrator.renderer": {"name": "qwen3", "enable_thinking": thinking},
        "orchestrator.train.source": [{"name": "job", "env": PROXY_ENV}],
        "orchestrator.concurrency": {"initial_inflight": in_flight, "max_inflight": in_flight},
        "inference.server.host": "127.0.0.1",
        "inference.vllm.max_model_len": settings["seq_len"],
        "inference.vllm.gpu_memory_utilization": gpu_share,
        "inference.vllm.seed": seed % 2**31,
    }
    for key, own in ours.items():
        _put(config, key, own)
    return config


def _put(config: dict[str, Any], key: str, value: Any) -> None:
    *tables, leaf = key.split(".")
    for table in tables:
        config = config.setdefault(table, {})
    config[leaf] = value
