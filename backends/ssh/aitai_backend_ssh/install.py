"""Builds a worker's environment on another machine: `python install.py ENVIRONMENT`.

It comes in a replica's archive, and runs on whatever Python is there, with the standard library.
"""

import fcntl
import json
import shutil
import site
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

UNFIT = 3
"""The exit code for what no other try, on any such machine, would change."""


def main(environment: Path) -> None:
    if not (3, 11) <= sys.version_info[:2] <= (3, 13):
        print(
            f"{sys.executable} is Python {sys.version.split()[0]}, not 3.11 to 3.13.",
            file=sys.stderr,
        )
        sys.exit(UNFIT)
    environment.parent.mkdir(parents=True, exist_ok=True)
    with environment.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (environment / "complete").exists():
            build(Path(__file__).parent, environment)
            (environment / "complete").touch()


def build(source: Path, environment: Path) -> None:
    wanted = json.loads((source / "needs.json").read_text())
    at_hand = all(version_of(name) == version for name, version in wanted["pins"].items())
    uv, python = shutil.which("uv"), str(environment / "bin/python")
    venv.create(environment, clear=True, symlinks=True, with_pip=not (at_hand or uv))
    [libraries] = environment.glob("lib/python*/site-packages")
    if at_hand:
        # This Python has every library at the controller's version, so they are borrowed.
        (libraries / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    else:
        pins = "".join(f"{name}=={version}\n" for name, version in wanted["pins"].items())
        (source / "pins.txt").write_text(pins)
        pip = (
            [uv, "pip", "install", "--no-config", "--compile-bytecode", "--python", python]
            if uv
            else [python, "-m", "pip", "install"]
        )
        arguments = ["--quiet", "--constraint", str(source / "pins.txt"), *wanted["needs"]]
        if subprocess.run([*pip, *arguments], stdout=sys.stderr, check=False).returncode:
            sys.exit("The worker's libraries didn't install.")
    shutil.copytree(source / "site", libraries, dirs_exist_ok=True)


def version_of(name: str) -> str | None:
    try:
        return metadata.version(name).partition("+")[0]
    except metadata.PackageNotFoundError:
        return None


if __name__ == "__main__":
    main(Path(sys.argv[1]))
