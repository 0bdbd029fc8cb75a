"""A stand-in for prime-rl's `rl`. It writes what prime-rl writes, in prime-rl's order, and trains
nothing: each step's LoRA is filled with a hundredth of its number. $FAKE_RL says how it goes wrong.

With $FAKE_RL_URL, rollouts are sampled there by verifiers' own runner and its training client.
Without it they are made up, which is much quicker.
"""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from aitai_prime_rl.adapters import _shapes

MODE = os.environ.get("FAKE_RL", "")
VLLM_LOG = """\
WARNING: Failed to import a kernel: ModuleNotFoundError: No module named 'deep_gemm'
(EngineCore pid=7) ERROR [core.py:1] Traceback (most recent call last):
(EngineCore pid=7) ERROR [core.py:1] RuntimeError: CUDA error: uncorrectable ECC error
{frames}
(APIServer pid=6) RuntimeError: Engine core initialization failed. See root cause above.
""".format(frames='(APIServer pid=6)   File "vllm/v1/engine/utils.py", line 1, in launch\n' * 100)


def broadcast(config, run, step):
    folder, lora = run / f"broadcasts/step_{step}", config["trainer"]["model"]["lora"]
    folder.mkdir(parents=True)
    value = np.nan if MODE == "nan" and step else step / 100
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
    shutil.rmtree(run / f"broadcasts/step_{step - 2}", ignore_errors=True)


def log_metrics(run, step):
    rows = [{"perf/peak_memory": 30 if MODE == "large" else 9}, {"loss/mean": 0.5}]
    for row in [*rows, {"time/forward_backward": 1}]:
        time.sleep(0.1)
        with (run / "metrics.jsonl").open("a") as file:
            file.write(json.dumps({"step": step} | row) + "\n")


def fail(run, program, said):
    """The launcher only names the program. The others' logs then end in errors of their own."""
    logs = run / "logs/attempt_1"
    (logs / f"{program.lower()}.log").write_text(said + "\n")
    for other in {"inference.log", "orchestrator.log", "trainer.log"} - {f"{program.lower()}.log"}:
        (logs / other).write_text("SignalException: Process 5 got signal: 15\n")
    print(f"\x1b[31mError: {program} failed with exit code 1\x1b[0m")
    sys.exit(1)


def ask(method, **arguments):
    with socket.socket(socket.AF_UNIX) as bridge, bridge.makefile("rb") as answers:
        bridge.connect(os.environ["AITAI_PROXY_SOCKET"])
        bridge.sendall(json.dumps({"method": method, "arguments": arguments}).encode() + b"\n")
        return json.loads(answers.readline())["value"]


def make_up_rollouts(config):
    """Two groups. The replies of the first differ, unless there is to be no signal."""
    for task in (0, 1):
        for number in range(config["orchestrator"]["group_size"]):
            reply = "hello" if task or MODE == "no signal" else ["four", "hello!"][number % 2]
            rollout = {"messages": [{"role": "assistant", "content": reply}], "stop": "answered"}
            ask("score", handle=ask("begin", task=task)["handle"], rollout=rollout, tokens=100)


def sample_rollouts(config, url):
    from verifiers.v1.cli.eval.runner import run_eval
    from verifiers.v1.configs.cli.eval import EvalConfig

    orchestrator = config["orchestrator"]
    client = {"type": "train", "base_url": url, "api_key_var": "STAND_IN_KEY"}
    client |= {"renderer": orchestrator["renderer"], "renderer_model_name": config["model"]["name"]}
    values = {"env": orchestrator["train"]["source"][0]["env"], "client": client, "model": "lora"}
    values |= {"num_tasks": ask("count"), "serve": None, "rich": None, "push": False}
    asyncio.run(run_eval(EvalConfig.model_validate(values)))


def main(_, path):
    config = tomllib.loads(Path(path).read_text())
    if MODE == "broken":
        raise ImportError("libcudart.so.13: cannot open shared object file")
    if seen := os.environ.get("FAKE_RL_MODEL"):
        shutil.copytree(config["model"]["name"], seen)
    run = Path(config["output_dir"], config["run"]["name"])
    (run / "logs/attempt_1").mkdir(parents=True)
    subprocess.Popen(["sleep", "765"], start_new_session=True)  # As torchrun's children do.
    broadcast(config, run, 0)  # The trainer doesn't wait for vLLM.
    if MODE == "bad driver":
        fail(run, "Inference", VLLM_LOG)
    if MODE == "vllm hangs":
        (run / "logs/attempt_1/inference.log").write_text("Capturing CUDA graphs: 3%")
        time.sleep(765)
    if MODE == "slow start":
        time.sleep(1)
    for step in range(1, config["max_steps"] + 1):
        if url := os.environ.get("FAKE_RL_URL"):
            sample_rollouts(config, url)
        elif MODE != "no rollouts":
            make_up_rollouts(config)
        if MODE in ("no signal", "no rollouts"):
            fail(run, "Orchestrator", "RuntimeError: 10 consecutive zero-output batch equivalents")
        if MODE == "out of memory":
            fail(run, "Trainer", "torch.OutOfMemoryError: CUDA out of memory.\nChildFailedError: ")
        if MODE == "slow steps":
            time.sleep(765)
        broadcast(config, run, step)
        log_metrics(run, step)


if __name__ == "__main__":
    main(*sys.argv[1:])
