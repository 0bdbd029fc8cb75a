"""Every backend, with the real worker and the torch engine on a tiny model."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import aitai
from aitai.testing import BackendContract
from aitai_backend_skypilot import STATUS
from aitai_backend_skypilot.accelerators import names_of
from support.machines import USER, Box, script

pytestmark = pytest.mark.slow
REAL_SKY = os.environ.get("AITAI_TEST_SKY_PYTHON")
# Parses each call as `sky` itself would, and runs none of them.
ACCEPTS = """
import json, socket, sys
def refuse(*arguments): raise OSError("no network in this test")
socket.socket.connect = socket.getaddrinfo = refuse
import sky
from sky.client.cli.command import cli
for call in json.load(sys.stdin):
    name, *arguments = call["arguments"]
    context = cli.commands[name].make_context(name, arguments)
    if call["task"]:
        any_of = sky.Task.from_yaml_str(call["task"]).resources
        gpus = {name: count for each in any_of for name, count in each.accelerators.items()}
        [alike] = {(each.max_hourly_cost, each.docker_username_for_runpod) for each in any_of}
        given = [context.params[key] for key in ("down", "idle_minutes_to_autostop", "wait_for")]
        print(json.dumps([gpus, *alike, *given]))
"""


def on(backend, model, **table):
    values = {"job": {"models": [model]}, "families": ["multi_hop"], "max_usd": 10}
    return aitai.load_settings(backend=backend, backends={backend: table}, **values)


class TestLocal(BackendContract):
    @pytest.fixture
    def settings(self, tiny_model):
        return on("local", tiny_model)

    @pytest.fixture
    def leftovers(self):
        return lambda: [
            child
            for child in psutil.Process().children()
            if child.status() != "zombie" and "aitai.worker" in child.cmdline()
        ]


class TestSsh(BackendContract):
    @pytest.fixture
    def box(self, sshd, tmp_path):
        yield (box := Box(tmp_path / "machine"))
        box.switch_off()

    @pytest.fixture
    def settings(self, tiny_model, box):
        return on(
            "ssh",
            tiny_model,
            hosts=[f"ssh://{USER}@127.0.0.1:{box.port}"],
            options=box.serve(),
            poll_seconds=0.1,
        )

    @pytest.fixture
    def leftovers(self, box):
        return lambda: box.processes("aitai.worker")


class TestRunpod(BackendContract):
    @pytest.fixture
    def settings(self, tiny_model, runpod):
        return on("runpod", tiny_model, user=USER, poll_seconds=0.1)

    @pytest.fixture
    def leftovers(self, runpod):
        return lambda: runpod.ours


@pytest.fixture
def sky(sshd, tmp_path, repository, monkeypatch):
    root = tmp_path / "sky"
    monkeypatch.setenv("HOME", str(root))
    monkeypatch.setattr("aitai_backend_skypilot.CONTAINER_VARIABLES", "$HOME/environ")
    variables = f"FAKE_SKY={root} PYTHONPATH={repository}/tests"
    program = script(root / "sky", f'{variables} exec {sys.executable} -m support.fake_sky "$@"')
    (root / "someone-elses.up").touch()
    yield program
    assert [path.stem for path in root.glob("*.up")] == ["someone-elses"]


class TestSkyPilot(BackendContract):
    @pytest.fixture
    def settings(self, tiny_model, sky):
        return on("skypilot", tiny_model, sky=str(sky), poll_seconds=0.1)

    @pytest.fixture
    def leftovers(self, sky):
        return lambda: list(sky.parent.glob("aitai-*.up"))


@pytest.mark.skipif(not REAL_SKY, reason="set AITAI_TEST_SKY_PYTHON to a Python that has SkyPilot")
def test_the_real_skypilot_accepts_every_task_and_flag(sky, cli):
    assert "doesn't install" in smoke_on_sky(sky, cli, "python=no-python").stderr
    calls = [json.loads(line) for line in Path(sky.parent, "calls.jsonl").read_text().splitlines()]
    calls.append({"arguments": [*STATUS, "--refresh", "a-cluster"], "task": None})
    assert {call["arguments"][0] for call in calls} == {"launch", "status", "down"}
    parsed = subprocess.run(
        [REAL_SKY, "-c", ACCEPTS],
        input=json.dumps(calls),
        env=os.environ | {"SKYPILOT_DISABLE_USAGE_COLLECTION": "1"},
        capture_output=True,
        text=True,
    )
    assert parsed.returncode == 0, parsed.stderr
    assert [json.loads(line) for line in parsed.stdout.splitlines()] == [
        [{"RTXA5000": 2, "A5000": 2}, 0.7, "appuser", True, 1, "jobs"],
        [{"A40": 2}, 1.5, "appuser", True, 1, "jobs"],
        [{"RTX4090": 2}, 2.25, "appuser", True, 1, "jobs"],
        [{"RTXA6000": 2, "A6000": 2}, 1.75, "appuser", True, 1, "jobs"],
    ]


@pytest.mark.skipif(not REAL_SKY, reason="set AITAI_TEST_SKY_PYTHON to a Python that has SkyPilot")
def test_each_gpu_of_runpods_gets_the_name_that_skypilot_has_for_it():
    sky = next(Path(REAL_SKY).parents[1].glob("lib/*/site-packages/sky"))
    source = ast.parse((sky / "provision/runpod/utils.py").read_text())
    [table] = [
        ast.literal_eval(line.value)
        for line in source.body
        if isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) == "GPU_NAME_MAP"
    ]
    theirs = {gpu: name for name, gpu in table.items() if gpu.startswith("NVIDIA")}
    assert len(theirs) > 30 and {gpu: names_of(gpu)[0] for gpu in theirs} == theirs


def smoke_on_sky(sky, cli, *values):
    flags = [f"--set=backends.skypilot.{value}" for value in (f"sky={sky}", *values)]
    return cli("run", "--backend", "skypilot", "--preset", "smoke", "--max-usd", 9, *flags)


def test_on_skypilot_a_login_gets_the_images_variables_and_not_the_clouds_key(sky, cli, tmp_path):
    python = script(tmp_path / "python", 'echo "[$CUDA_HOME] [$RUNPOD_API_KEY]" >&2; exit 3')
    assert "[/the image's/cuda] []" in smoke_on_sky(sky, cli, f"python={python}").stderr


def test_a_cluster_with_an_old_driver_gets_no_worker(sky, cli, monkeypatch):
    monkeypatch.setenv("FAKE_SKY_CUDA", "12.4")
    done = smoke_on_sky(sky, cli, "min_cuda='12.10'")
    assert done.exit_code == 1 and "CUDA 12.4, and backends.skypilot.min_cuda" in done.stderr
    assert "installs" not in done.stderr
