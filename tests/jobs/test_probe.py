import subprocess
import sys

import pytest

import aitai
from aitai import RunPlugins
from aitai.chat.toolbox import Toolbox
from aitai_verifiers_jobs.probe import compare_tools
from support.jobs import RUBRIC_LINE, edit, line_of, write_job, write_long_starter

LINUX = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")


def check(job, *overrides):
    return aitai.check_job(
        job, settings=aitai.load_settings(overrides=["job.models=m", *overrides])
    )


@pytest.fixture
def starter(tmp_path, multi_hop):
    write_long_starter(tmp_path / "job", multi_hop, aitai.load_settings(overrides=["job.models=m"]))
    return tmp_path / "job"


def test_the_starter_job_has_no_problem_and_checking_leaves_no_trace(starter):
    before = sorted(starter.rglob("*"))
    assert str(check(starter)) == "The job is valid."
    assert sorted(starter.rglob("*")) == before


def test_faults_in_settings_tools_and_rubric_are_all_reported_at_once(starter):
    env, world = starter / "job_env.py", starter / "job_world.py"
    edit(starter / "job.toml", "lr = 0.0002", "lr = 5")
    edit(env, "    TOOL_PREFIX = None\n", "")
    edit(env, "    Tools.run()", "    pass")
    edit(env, "return found / max(len(self.data.calls), len(made), 1)", "return found / len(made)")
    edit(env, "return float(not trace.is_truncated and", "return float('nan') or (")
    edit(world, "person.strip()", "persn.strip()")
    validation = check(starter)
    assert not validation.valid
    assert {(p.file, p.line, p.message.split(":")[0]) for p in validation.problems} == {
        ("job.toml", line_of(starter / "job.toml", "lr = 5"), "prime_rl.trainer.optim.lr is 5"),
        (
            "job_env.py",
            line_of(env, "class Tools"),
            "the tools of Tools would be named tools_<tool>",
        ),
        (
            "job_env.py",
            line_of(env, "class Tools"),
            "verifiers starts Tools's file as a script, which never serves it",
        ),
        ("job_env.py", line_of(env, "/ len(made)"), "ZeroDivisionError"),
        ("job_env.py", line_of(env, "weight=FORMAT_CREDIT"), "format returned nan"),
        ("job_world.py", line_of(world, "persn"), "the tool get raised NameError"),
    }
    assert all(problem.fix for problem in validation.problems)


def test_a_rubric_that_scores_all_alike_is_valid_with_a_warning(tmp_path):
    validation = check(write_job(tmp_path / "job", "m", "print('noise'); return 1.0"))
    assert validation.valid
    assert [(p.severity, p.message) for p in validation.problems] == [
        ("warning", "the rubric gave 1 to every trial rollout")
    ]


def test_a_rubric_that_pays_only_for_a_whole_solution_gets_no_warning(starter):
    env = starter / "job_env.py"
    edit(env, "return found / max(len(self.data.calls), len(made), 1)", "return found == 2")
    edit(env, "answer = None if trace.is_truncated else", "answer = None if True else")
    assert check(starter).problems == ()
    edit(env, "return found == 2", "return 0")
    [problem] = check(starter).problems
    assert problem.message.endswith("the job's own solutions included")


def test_a_demonstration_of_a_task_is_played_as_its_solution(tmp_path):
    job = write_job(tmp_path / "job", "m", "return float(trace.last_reply == 'Answer: open')")
    assert "may be sound" in check(job).problems[0].fix
    (job / "data").mkdir()
    line = '{"prompt": "Say something 3", "completion": "Answer: open"}'
    (job / "data/demonstrations.jsonl").write_text(line)
    edit(job / "job.toml", "[prime_rl]\n", "[supervised]\nmax_steps = 1\n[prime_rl]\n")
    assert check(job).problems == ()


@pytest.mark.parametrize(
    ("rubric", "message", "line"),
    [
        ("return 'good'", "rubric returned 'good'", RUBRIC_LINE - 2),
        ("import sys; sys.exit(0)", "SystemExit", RUBRIC_LINE),
        ("import os; os._exit(3)", "exited with code 3 while scoring", None),
        ("while True: pass", "scoring a rollout took more than 3 s", None),
        pytest.param("return len(bytearray(3 * 2**30))", "MemoryError", RUBRIC_LINE, marks=LINUX),
    ],
)
def test_a_misbehaving_rubric_ends_in_one_error(tmp_path, rubric, message, line):
    [problem] = check(write_job(tmp_path / "job", "m", rubric), "job.call_seconds=3").problems
    assert (problem.severity, problem.line) == ("error", line)
    assert message in problem.message


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("range(4)", "range(0)", "the taskset is empty"),
        ('__all__ = ["Tasks"]', "", "__all__ lists 0"),
        ("import verifiers", "import no_such_module, verifiers", "ModuleNotFoundError"),
        ("async def rubric", "def rubric", "is not async"),
        ("(self, trace)", "(self, trace, runtime)", "asks for 'runtime'"),
        ("def load(self):", "def load(self)", "SyntaxError"),
        ("def load(self):", "def load_environment(self):", "old verifiers API"),
    ],
)
def test_a_broken_taskset_gets_one_error_that_names_the_cause(tmp_path, old, new, message):
    job = write_job(tmp_path / "job", "m")
    edit(job / "job_env.py", old, new)
    [problem] = [p for p in check(job).problems if p.severity == "error"]
    assert message in problem.message


def test_a_stuck_job_is_waited_for_once_and_not_by_every_rollout(tmp_path):
    plugins = RunPlugins(aitai.load_settings(job={"call_seconds": 1}))
    job, faults = write_job(tmp_path / "job", "m", "while True: pass"), []
    with plugins.job_format.host(
        job, plugins.limits, plugins.sandbox, seed=0, log=tmp_path / "log"
    ) as host:
        for handle, _ in [host.begin(0), host.begin(0)]:
            with pytest.raises(aitai.JobError, match="took more than 1 s") as fault:
                host.score(handle, aitai.Rollout(messages=(), stop="answered"))
            faults.append(fault.value)
    assert faults[0] is faults[1]


def test_an_empty_folder_names_both_missing_files(tmp_path):
    (tmp_path / "job").mkdir()
    assert [p.file for p in check(tmp_path / "job").problems] == ["job.toml", "job_env.py"]


def test_tools_are_compared_with_the_evaluations(multi_hop):
    def get(world, name: str, field: str): ...
    def gets(world, person: str, field: str): ...
    def search(world, text: str): ...

    def findings(tool):
        problems = compare_tools(Toolbox([tool]).specs, multi_hop.toolbox.specs)
        return [(problem.severity, problem.fix) for problem in problems]

    assert findings(get) == findings(gets) == [("error", "Define it as get(person, field).")]
    assert [severity for severity, _ in findings(search)] == ["warning", "warning"]


@pytest.mark.slow
def test_jobs_that_are_validated_at_once_all_get_their_tokenizer(tiny_model, fresh_processes):
    """In a new process, where transformers has yet to be imported."""
    program = (
        "import sys, aitai; from concurrent.futures import ThreadPoolExecutor as Pool\n"
        "from aitai_verifiers_jobs.sizes import syntax_of\n"
        "trainer = aitai.RunPlugins(aitai.load_settings()).inner_trainer\n"
        "assert all(Pool(5).map(syntax_of, [trainer] * 5, [sys.argv[1]] * 5))"
    )
    subprocess.run([sys.executable, "-c", program, str(tiny_model)], check=True)
