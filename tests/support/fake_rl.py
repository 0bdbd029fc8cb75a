"""A stand-in for prime-rl's `rl`. It plays rollouts through verifiers' own runner, writes what
prime-rl writes, and trains nothing. $FAKE_RL says how it goes wrong."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from aitai_prime_rl.adapters import _shapes
from support.verifiers_runner import play

MODE = os.environ.get("FAKE_RL", "")


def broadcast(config, run, step):
    folder, lora = run / f"broadcasts/step_{step}", config["trainer"]["model"]["lora"]
    folder.mkdir(parents=True)
    value = np.nan if MODE == "nan" and step else step
    shapes = _shapes(Path(config["model"]["name"]), lora["rank"])
    tensors = {
        n.removeprefix("base_model.model."): np.full(s, value, np.float32)
        for n, s in shapes.items()
    }
    save_file(tensors, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(
        json.dumps({"r": lora["rank"], "lora_alpha": lora["alpha"]})
    )
    (folder / "STABLE").touch()


def fail(run, log, message):
    path = run / "logs/attempt_1" / log
    path.parent.mkdir(parents=True)
    path.write_text(f"Traceback (most recent call last):\n{message}\n")
    sys.exit(1)


def main(_, path):
    config = tomllib.loads(Path(path).read_text())
    run = Path(config["output_dir"], config["run"]["name"])
    subprocess.Popen(["sleep", "765"], start_new_session=True)  # As torchrun's children do.
    if MODE == "bad driver":
        fail(run, "inference.log", "RuntimeError: CUDA error: uncorrectable ECC error")
    broadcast(config, run, 0)
    if MODE == "out of memory":
        fail(run, "trainer.log", "torch.OutOfMemoryError: CUDA out of memory.")
    for step in range(1, config["max_steps"] + 1):
        if MODE != "no rollouts":
            play(os.environ["FAKE_RL_URL"], 2, config["orchestrator"]["train"]["source"][0]["env"])
        if MODE in ("no signal", "no rollouts"):
            fail(
                run,
                "orchestrator.log",
                "RuntimeError: 10 consecutive zero-output batch equivalents",
            )
        row = {"step": step, "loss/mean": 0.5, "perf/peak_memory": 30 if MODE == "large" else 9}
        with (run / "metrics.jsonl").open("a") as file:
            file.write(json.dumps(row) + "\n")
        broadcast(config, run, step)


if __name__ == "__main__":
    main(*sys.argv[1:])
