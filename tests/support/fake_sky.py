"""A stand-in for `sky`, whose clusters are real sshd processes.

As on SkyPilot's clouds, only one name finds its one kind of GPU, an RTX A6000. The image's user
isn't root, and its variables belong to the container's first process, and not to a login.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from support.machines import USER, Box

ROOT = Path(os.environ["FAKE_SKY"])


def launch(name, task):
    resources = task["resources"]
    if "A6000" not in resources["accelerators"]:
        sys.exit("sky.exceptions.ResourcesUnavailableError: Failed to provision all resources.")
    if task.get("envs", {}).get("SKYPILOT_RUNPOD_DOCKER_USERNAME", "root") != "appuser":
        sys.exit("RuntimeError: Failed to SSH to the cluster: Permission denied (publickey).")
    box = Box(ROOT / "clusters" / name, os.environ.get("FAKE_SKY_CUDA"))
    (box.home / "environ").write_text("CUDA_HOME=/the image's/cuda\0RUNPOD_API_KEY=secret\0")
    box.serve()
    config = Path.home() / ".sky/generated/ssh" / name
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text(
        f"Host {name}\n HostName 127.0.0.1\n Port {box.port}\n User {USER}\n"
        f" IdentityFile {box.home}/key\n StrictHostKeyChecking no\n UserKnownHostsFile /dev/null\n"
    )
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.Popen(["bash", "-c", task["run"]], env=box.env, **quiet)
    (ROOT / f"{name}.up").touch()


def main(command, *arguments):
    with (ROOT / "calls.jsonl").open("a") as calls:
        task = Path(arguments[-1]).read_text() if command == "launch" else None
        calls.write(json.dumps({"arguments": [command, *arguments], "task": task}) + "\n")
    if command == "launch":
        launch(arguments[arguments.index("--cluster") + 1], json.loads(task))
    elif command == "down":
        Box(ROOT / "clusters" / arguments[-1]).switch_off()
        (ROOT / f"{arguments[-1]}.up").unlink(missing_ok=True)
    else:
        print("Connecting to the SkyPilot API server [local]")
        print(
            json.dumps(
                [{"name": path.stem, "status": "UP"} for path in ROOT.glob("*.up")], indent=2
            )
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
