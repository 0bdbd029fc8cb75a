"""The queue and the pool, with real processes that speak the worker's protocol."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import aitai
from aitai.pool import Pool
from aitai.work_queue import WorkQueue

# Answers with its process id. It dies while an order's name is longer than its count of tries.
WORKER = """
import json, os, sys, time
print("a login banner", flush=True)
for line in sys.stdin:
    work = json.loads(line)["work"]
    if work["id"].count("!") > work["tries"]:
        sys.exit("out of luck")
    print(json.dumps({"progress": {"stage": "training"}}), flush=True)
    time.sleep(60 if work["id"] == "slow" else 0.05)
    print(json.dumps({"result": {"status": "crashed", "error": str(os.getpid())}}), flush=True)
"""


class Processes(aitai.Backend):
    def __init__(self):
        self.started = []

    async def start_worker(self, run, log):
        self.started.append(await aitai.WorkerProcess.start([sys.executable, "-c", WORKER], log))
        return self.started[-1]

    def all_stopped(self):
        return all(worker._process.returncode is not None for worker in self.started)


def work(name):
    return aitai.Work(id=name, kind="train", folder=".", family="f", tier="easy", model="m")


def submit(folder, backend, names, workers=1, on_progress=lambda *_: None, timeout=60):
    async def main():
        settings = aitai.RunSettings(pool={"workers": workers})
        async with Pool(backend, aitai.RunFolder(folder), settings, on_progress) as pool:
            results = aitai.map_concurrently(pool.submit, map(work, names))
            return await asyncio.wait_for(results, timeout)

    return asyncio.run(main())


def test_work_comes_in_order_and_goes_to_one_claimer(tmp_path):
    queue, names = WorkQueue(tmp_path), [f"w{n}" for n in range(100, 0, -1)]
    for name in names:
        queue.put(work(name))
    with ThreadPoolExecutor(6) as threads:
        claims = list(
            threads.map(
                lambda q: [t.work.id for t in iter(q.claim, None)], [WorkQueue(tmp_path)] * 6
            )
        )
    assert sorted(name for claim in claims for name in claim) == sorted(names)
    assert all(claim == sorted(claim, key=names.index) for claim in claims)
    assert queue.counts() == {"queued": 0, "running": 100, "done": 0}


@pytest.mark.parametrize(("jobs", "workers", "started"), [(6, 1, 1), (9, 3, 3), (2, 8, 2)])
def test_workers_start_as_needed_stay_warm_and_stop_at_the_end(tmp_path, jobs, workers, started):
    backend = Processes()
    results = submit(tmp_path, backend, [f"w{n}" for n in range(jobs)], workers)
    assert len({result.error for result in results}) == len(backend.started) == started
    assert backend.all_stopped()
    assert aitai.RunFolder(tmp_path).queue.counts() == {"queued": 0, "running": 0, "done": jobs}


def test_work_whose_worker_dies_is_retried_and_then_lost(tmp_path):
    recovered, lost, later = submit(tmp_path, Processes(), ["twice!!", "always!!!", "later"])
    assert (recovered.status, lost.status, later.status) == ("crashed", "lost", "crashed")
    assert "out of luck" in lost.error


def test_a_cancelled_run_leaves_no_worker(tmp_path):
    backend = Processes()
    with pytest.raises(TimeoutError):
        submit(tmp_path, backend, ["slow"], timeout=1)
    assert len(backend.started) == 1 and backend.all_stopped()


def test_an_error_in_the_pool_reaches_those_who_wait(tmp_path):
    def fail(name, progress):
        if progress.stage == "training":
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        submit(tmp_path, Processes(), ["a", "b"], on_progress=fail)
