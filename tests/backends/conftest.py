import os
from pathlib import Path

import pytest

from support.machines import SSHD
from support.quick_runs import POD, Aitai
from support.runpod_server import KEY, Runpod
from support.servers import serve_http


@pytest.fixture
def sshd():
    if not Path(SSHD).exists():
        pytest.skip("needs OpenSSH's server")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)


@pytest.fixture
def runpod(sshd, tmp_path, monkeypatch):
    """Whatever a test does, it ends with none of our pods, and with other people's untouched."""
    cloud = Runpod(tmp_path / "pods")
    with serve_http(cloud) as url:
        monkeypatch.setenv("RUNPOD_API_BASE_URL", url)
        monkeypatch.setenv("RUNPOD_API_KEY", KEY)
        yield cloud
        left = cloud.ours
        for pod in left:
            cloud.terminate(pod["id"])
    assert (left, set(cloud.pods), cloud.violations) == ([], cloud.theirs, [])


@pytest.fixture
def ai(runpod, tmp_path):
    shared = f"--set=backends.runpod.env.SHARED={tmp_path}"
    return Aitai(tmp_path, "--backend", "runpod", *POD, shared)
