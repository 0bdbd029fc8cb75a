"""A first run on a cloud either works, or fails soon and cheaply and says why."""

import asyncio
import json
import re
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

import aitai
from aitai.controller.launch import describe
from support.machines import USER, script, wait_for
from support.quick_runs import POD, RUN, outcomes
from support.runpod_server import PRICES, SPEC, error

pytestmark = pytest.mark.slow
A5000, A40, RTX4090, A6000 = PRICES
# With no Python there, a run ends as soon as a pod has taken a login.
UP_TO_LOGIN = "backends.runpod.python=no-python"
LOGGED_IN = "doesn't install"


@pytest.fixture
def smoke(runpod, cli):
    def run(*values):
        flags = [*POD, *(f"--set={value}" for value in (UP_TO_LOGIN, *values))]
        flags += ["--set=pool.stock_retry_seconds=0.05", "--set=pool.stock_seconds=0.2"]
        return cli("run", "--backend", "runpod", "--preset", "smoke", "--max-usd", 3, *flags)

    return run


@asynccontextmanager
async def session(*overrides):
    """The Runpod backend alone, with a function that starts a worker."""
    values = [f"backends.runpod.user={USER}", "backends.runpod.poll_seconds=0.05", *overrides]
    plugins = aitai.RunPlugins(
        aitai.load_settings(backend="runpod", families=["multi_hop"], overrides=values)
    )
    info, backend = describe(plugins, "job"), plugins.backend
    with aitai.RunFolder.create("run", info) as folder:
        fleet = aitai.Fleet(folder, info.settings, aitai.Ledger(folder, 10), print, print)
        async with backend.session(fleet):
            yield backend, lambda: backend.start_worker(info.settings, folder.worker_log)


@pytest.fixture
def no_replicas(monkeypatch):
    """A pod is ready as soon as it takes a login, for tests that give it no work."""

    async def skip(*arguments): ...

    for step in ("install", "prove"):
        monkeypatch.setattr(f"aitai_backend_ssh.preparation.Preparation.{step}", skip)


@pytest.mark.parametrize("gpu", [A40, RTX4090, A6000])
def test_each_default_rung_can_be_had_at_its_usual_price(smoke, runpod, gpu):
    runpod.sold_out = set(PRICES) - {gpu}
    assert LOGGED_IN in smoke().stderr and runpod.asked_for == [gpu.split()[-1]]


def test_prices_above_every_ceiling_stop_the_run_at_once_and_name_the_setting(smoke, runpod):
    runpod.prices = dict.fromkeys(PRICES, 5.0)
    done = smoke()
    assert done.exit_code == 1 and "Waiting" not in done.stderr and not runpod.creates
    assert "$10.00 an hour is above the ceiling of $1.50" in done.stderr
    assert "max_usd_per_hour in gpu_ladders.priority.rungs" in done.stderr


def test_a_wait_for_stock_begins_by_saying_what_would_end_it(smoke, runpod):
    runpod.prices, runpod.sold_out = dict.fromkeys(PRICES, 5.0) | {A5000: 0.27}, {A5000}
    assert re.search(r"gpu_ladders\.priority\.rungs\. Waiting", " ".join(smoke().stderr.split()))


def test_a_rung_whose_pods_never_come_up_is_passed_over(smoke, runpod):
    runpod.on_gpu[A5000] = "stuck"
    smoke("backends.runpod.boot_minutes=0.01")
    assert runpod.asked_for[:2] == ["A5000", "A40"]


def test_a_rung_that_cannot_be_created_is_passed_over(smoke, runpod):
    runpod.on_gpu[A5000] = error(500, "x")
    done = smoke("backends.runpod.poll_seconds=0.01", "pool.retries=0")
    assert LOGGED_IN in done.stderr and runpod.asked_for == ["A5000"] * 6 + ["A40"]


def test_a_service_that_makes_no_pod_at_all_is_not_waited_for_like_stock(smoke, runpod):
    runpod.on_gpu = dict.fromkeys(PRICES, error(500, "all is broken"))
    done = smoke("backends.runpod.poll_seconds=0.001", "pool.retries=0")
    assert "keep failing" in done.stderr and "all is broken" in done.stderr


def test_a_fleet_whose_pods_never_start_rents_three_and_not_forty_eight(runpod, cli):
    runpod.on_gpu = dict.fromkeys(PRICES, "stuck")
    flags = [*POD, "--set=backends.runpod.boot_minutes=0.002", "--set=pool.workers=16"]
    done = cli("baseline", "--backend", "runpod", "--max-usd", 99, *flags)
    assert done.exit_code == 1 and len(runpod.creates) == 3
    assert "zstd" in done.stderr and "backends.runpod.boot_minutes" in done.stderr


def test_a_broken_rung_is_tried_with_one_pod_however_many_are_wanted(runpod, no_replicas):
    async def main():
        async with session() as (_, start):
            runpod.on_gpu[A5000] = "exited"
            return await asyncio.gather(*(start() for _ in range(4)), return_exceptions=True)

    failed = [each for each in asyncio.run(main()) if isinstance(each, Exception)]
    assert len(failed) == 1 and runpod.asked_for == ["A5000", "A40", "A40", "A40"]


def test_money_that_replies_hold_makes_the_first_machine_wait(smoke, runpod, monkeypatch):
    looks = iter([2.99] * 12)  # Four rungs are refused twice or more before the replies are in.
    monkeypatch.setattr(aitai.Ledger, "held", property(lambda _: next(looks, 0.0)))
    assert LOGGED_IN in smoke().stderr and next(looks, None) is None


def test_a_pod_that_the_controller_cannot_delete_ends_itself_while_the_run_goes_on(
    runpod, no_replicas, capsys
):
    async def main():
        async with session("backends.runpod.silence_minutes=0.2") as (backend, start):
            worker = await start()
            runpod.may_delete = {"pod"}
            await worker.stop()
            await asyncio.to_thread(wait_for, lambda: not backend.machines.living)

    asyncio.run(main())
    assert "may still be running" in capsys.readouterr().out


def abandon_a_pod(runpod):
    """Neither key may delete it, and its watchdog finds the controller silent."""

    async def main():
        async with session() as (_, start):
            await start()
            runpod.may_delete = set()

    asyncio.run(main())
    [pod] = runpod.ours
    wait_for(lambda: pod["status"] == "EXITED")
    runpod.may_delete = {"account"}


def test_a_pod_whose_key_may_not_delete_it_stops_itself(runpod, no_replicas, cli):
    abandon_a_pod(runpod)
    assert "Stopped: aitai-run-" in cli("pods", "stop").stdout


@pytest.mark.skipif(not SPEC.exists(), reason="set AITAI_TEST_RUNPOD_SPEC to Runpod's v2 spec")
def test_every_kind_of_request_and_reply_matches_runpods_spec(runpod, no_replicas, cli):
    abandon_a_pod(runpod)
    cli("pods", "stop")
    assert runpod.violations == [] and runpod.checked == {
        "GET /v2/catalog/gpus/{id}",
        "GET /v2/pods",
        "POST /v2/pods",
        "GET /v2/pods/{id}",
        "DELETE /v2/pods/{id}",
        "POST /v2/pods/{id}/action",
    }


def test_a_pod_is_asked_for_with_the_image_and_cuda_of_any_trainer(smoke, runpod, monkeypatch):
    trainer = aitai.installed().get("inner_trainers", "torch")
    monkeypatch.setattr(trainer, "image", "example/trainer:1")
    monkeypatch.setattr(trainer, "least_cuda", "12.4")
    smoke("inner_trainer=torch")
    [(_, asked)] = runpod.creates
    assert (asked["image"], asked["gpu"]["minCudaVersion"]) == ("example/trainer:1", "12.4")


def test_a_download_that_outlasts_the_lease_costs_the_job_nothing(ai, tmp_path):
    wait = 'case "$*" in *"tar -cf"*) sleep 24 ;; esac'
    script(tmp_path / "slow/ssh", f'{wait}\nexec {shutil.which("ssh")} "$@"')
    ai.env["PATH"] = f"{tmp_path}/slow:{ai.env['PATH']}"
    done = ai(*RUN, "--set=pool.lease_seconds=20", "--set=pool.retries=1")
    assert (outcomes(), len(ai.trainings)) == (["scored"], 1), done.stderr


def test_smoke_fails_where_the_full_run_would_find_no_confinement(ai):
    done = ai("run", "--preset", "smoke", "--set=sandbox=rlimit", "--set=pool.retries=0")
    assert done.returncode == 1 and re.search("FAILED .* a sandbox confines", done.stderr)
    assert not ai.trainings


@pytest.mark.parametrize("when", ["prove", "train"])
def test_smoke_fails_with_a_broken_trainer_and_keeps_its_whole_log(ai, when):
    (ai.shared / f"fail to {when}").touch()
    done = ai("run", "--preset", "smoke", "--out", "run")
    assert done.returncode == 1 and "The trainer" in done.stderr + done.stdout
    log = Path("run/worker.log").read_text()
    assert (log.count("the root cause"), log.count("a line of the log")) == (1, 9999)


def test_the_estimate_follows_the_ladder(cli):
    def hourly(rungs):
        ladder = f"--set=gpu_ladders.priority.rungs=[{rungs}]"
        plan = cli("run", "--backend", "runpod", "--preset=smoke", ladder, "--dry-run", "--json")
        return json.loads(plan.stdout)["expenses"][0]["assumptions"].partition("hour costs ")[2]

    assert hourly(f"{{gpu='{A40}', max_usd_per_hour=9}}").startswith("$1.18, from secure prices")
    assert hourly(f"{{gpu='{A40}', max_usd_per_hour=1}}").startswith("$1.00")
    assert hourly("{gpu='NVIDIA B200', max_usd_per_hour=9}").startswith("$9.00, the mean")
