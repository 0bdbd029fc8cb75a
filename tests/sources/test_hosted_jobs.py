"""A job reaches a source's family through its host, and on train items only."""

import json
from pathlib import Path

import pytest

import aitai
from support.jobs import edit

pytestmark = pytest.mark.slow
GCD = "reasoning_gym:gcd"


@pytest.fixture
def plugins():
    aitai.new_job("job", GCD)
    return aitai.RunPlugins(aitai.load_settings(families=[GCD]))


def host(plugins):
    job_format = plugins.job_format.for_family(plugins.family(GCD))
    return job_format.host(Path("job"), plugins.limits, plugins.sandbox, seed=0, log=Path("log"))


def reward(job, task, text):
    rollout = aitai.Rollout(messages=(aitai.say(text).message,), stop="answered")
    return job.score(job.begin(task)[0], rollout).reward


def rows():
    return [json.loads(line) for line in Path("job/data/train.jsonl").read_text().splitlines()]


def test_the_starter_is_valid_and_paid_the_familys_own_score(plugins):
    assert aitai.check_job("job").problems == ()
    with host(plugins) as job:
        job.load_tasks(200)
        for task in (0, 199):
            assert reward(job, task, f"Answer: {rows()[task]['answer']}") == 1
            assert reward(job, task, "Answer: none") == 0


def test_a_task_cannot_name_a_hidden_item(plugins):
    [first, *_] = rows()
    tickets = [{"split": "eval"}, {"place": 10**9}, {"tier": "eval"}]
    lines = [json.dumps(first | {"item": first["item"] | ticket}) for ticket in tickets]
    for line in lines:
        Path("job/data/train.jsonl").write_text(line)
        with pytest.raises(aitai.JobError, match=r"no train item|nonsense"), host(plugins) as job:
            job.begin(job.load_tasks(1) - 1)


@pytest.mark.parametrize("module", ["reasoning_gym", "aitai_family_reasoning_gym.tasks"])
def test_job_code_cannot_import_the_source_or_its_library(plugins, module):
    if not plugins.sandbox.confinement():
        pytest.skip("no sandbox confines job code here")
    edit(Path("job/job_env.py"), "import json\n", f"import json\nfrom {module} import factory\n")
    [problem] = aitai.check_job("job").problems
    assert problem.message.startswith(("ModuleNotFoundError", "ImportError", "PermissionError"))


def test_an_installed_tasksets_package_is_hidden_from_its_jobs():
    package = Path(pytest.__file__).parent  # Any package among the libraries will do.
    sandbox = aitai.RunPlugins(aitai.RunSettings(families=("verifiers:pytest",))).sandbox
    if not sandbox.confinement():
        pytest.skip("no sandbox confines job code here")
    assert aitai.RunPlugins(aitai.RunSettings()).sandbox.exposes(package / "__init__.py")
    assert not sandbox.exposes(package / "__init__.py")
