"""The local backend on a machine with several GPUs."""

import asyncio
import os
from pathlib import Path

import psutil
import pytest

import aitai
from support.machines import script


@pytest.fixture(autouse=True)
def four_gpus(tmp_path, monkeypatch):
    script(tmp_path / "bin/nvidia-smi", "printf '0\\n1\\n2\\n3\\n'")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def gpus_of_workers(count, trainer="torch", replace=None):
    """Of each living worker, after the one at `replace` has made way for a new one."""
    settings = aitai.load_settings(inner_trainer=trainer, pool={"workers": count})
    backend, before = aitai.RunPlugins(settings).backend, set(psutil.Process().children())

    async def main():
        workers = [await backend.start_worker(settings, Path("log")) for _ in range(count)]
        if replace is not None:
            await workers[replace].stop()
            workers[replace] = await backend.start_worker(settings, Path("log"))
        children = set(psutil.Process().children()) - before
        found = sorted(child.environ().get("CUDA_VISIBLE_DEVICES", "all") for child in children)
        for worker in workers:
            await worker.stop()
        return found

    return asyncio.run(main())


def test_each_worker_has_its_own_gpu_and_a_new_one_gets_the_gpu_that_fell_free():
    assert gpus_of_workers(4, replace=2) == ["0", "1", "2", "3"]


def test_a_trainer_that_needs_two_gets_two():
    assert gpus_of_workers(2, "prime_rl") == ["0,1", "2,3"]


def test_only_the_gpus_that_the_user_chose_are_used_and_too_few_are_shared(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, 1")
    assert gpus_of_workers(4) == ["1", "1", "3", "3"]


def test_one_worker_and_a_machine_with_no_gpu_are_left_alone(tmp_path):
    assert gpus_of_workers(1) == ["all"]
    script(tmp_path / "bin/nvidia-smi", "exit 9")
    assert gpus_of_workers(2) == ["all", "all"]
