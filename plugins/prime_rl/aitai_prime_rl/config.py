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
PORTS = 4
"""One for vLLM, one for the environment server, and two for batches on their way to the trainer."""


def rl_config(
    job: JobSpec, *, model: Path, out: Path, thinking: bool, seed: int, gpu_share: float, port: int
) -> dict[str, Any]:
    """`model` is a folder, since prime-rl has no key for a revision. Ports begin at `port`."""
    config: dict[str, Any] = {}
    settings = job.parameters
    for key, value in settings.items():
        if not key.startswith(("supervised.", "trainer.scheduler.")):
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
        "trainer.scheduler": _schedule(job),
        # Its own ports are fixed, and two workers on one machine would reach each other's servers.
        "inference.server": {"host": "127.0.0.1", "port": port},
        "orchestrator.model.client.base_url": f"http://127.0.0.1:{port}/v1",
        "orchestrator.env_server_base_port": port + 1,
        "rollout_transport": {"type": "zmq", "port": port + 2},
        "inference.router": "None",  # With one engine there is nothing to route.
        # Each new LoRA is loaded under the old one's name, and the salt that should keep their
        # caches apart doesn't reach vLLM. A cached prefix would be an earlier step's.
        "inference.vllm.enable_prefix_caching": False,
        "inference.vllm.max_model_len": settings["seq_len"],
        "inference.vllm.gpu_memory_utilization": gpu_share,
        "inference.vllm.seed": seed % 2**31,
    }
    for key, own in ours.items():
        _put(config, key, own)
    return config


def _schedule(job: JobSpec) -> dict[str, Any]:
    """prime-rl refuses a key that its kind of schedule doesn't have."""
    kind, warmup, decay = (
        job.parameters[f"trainer.scheduler.{key}"]
        for key in ("type", "warmup_steps", "decay_steps")
    )
    if kind == "cosine":
        return {"type": kind, "warmup_steps": warmup}
    # A decay begins at the full rate, so one of a single step is none. prime-rl divides by zero.
    if decay == 1:
        decay = 0
    if kind == "linear" and (warmup or decay):
        return {"type": kind, "warmup_steps": warmup, "decay_steps": decay}
    return {"type": "constant"}


def _put(config: dict[str, Any], key: str, value: Any) -> None:
    *tables, leaf = key.split(".")
    for table in tables:
        config = config.setdefault(table, {})
    config[leaf] = value
