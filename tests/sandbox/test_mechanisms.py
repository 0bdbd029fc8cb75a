"""Each sandbox by itself, and what happens where none confines."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import aitai
from aitai import RunPlugins
from aitai_sandbox import FirstThatWorks, trial
from support import plugins
from support.episodes import Writer
from support.jobs import edit, write_job

CONFINING = [
    pytest.param(
        name, marks=pytest.mark.skipif(bool(fault := trial.fault_of(name)), reason=str(fault))
    )
    for name in ("landlock", "bubblewrap", "broker", "seatbelt")
]
FAMILY = """
import dataclasses, aitai_family_multi_hop
@aitai.hookimpl
def register_families(register):
    register(dataclasses.replace(aitai_family_multi_hop.FAMILY, name="mine"))
"""


def spawn(name, code, folder, **limits):
    sandbox = RunPlugins(aitai.load_settings(sandbox=name)).sandbox
    command = [sys.executable, "-c", code]
    return sandbox.spawn(command, folder, aitai.JobLimits(**limits), subprocess.DEVNULL)


def processes_in(folder):
    return [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(folder)]


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def no_confinement(monkeypatch):
    monkeypatch.setattr(trial, "fault_of", lambda mechanism: "this kernel lacks it")


@pytest.mark.parametrize("name", [*CONFINING, "rlimit"])
def test_a_confining_sandbox_stops_what_caps_alone_do_not(name, scratch, tmp_path, multi_hop):
    (tmp_path / "canary").write_text("canary")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        attempts = [
            f"open({str(tmp_path / 'canary')!r}).read()",
            f"open({str(tmp_path / 'canary')!r}, 'r+').write('x')",
            f"os.listdir({str(tmp_path)!r}).index('canary')",
            f"assert open({sys.modules[multi_hop.generate.__module__].__file__!r}).read()",
            f"socket.socket().connect({listener.getsockname()})",
            f"os.kill({os.getpid()}, 0)",
            "os.fork() or os._exit(0)",
        ]
        code = "import os, socket, pydantic\nopen('own', 'w').write('x')\n" + "".join(
            f"try: {attempt}; print('yes')\nexcept Exception: print('no')\n" for attempt in attempts
        )
        with spawn(name, code, scratch) as process:
            answers = process.communicate()[0].decode().split()
    assert answers == ["yes" if name == "rlimit" else "no"] * len(attempts)
    assert (process.returncode, (scratch / "own").read_text()) == (0, "x")


@pytest.mark.parametrize("name", CONFINING)
def test_files_in_its_own_folder_work_as_usual_and_no_other_can_be_changed(name, scratch, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "canary").write_text("canary")
    refused = [
        "open('../canary')",
        "os.open('canary', os.O_RDONLY, dir_fd=os.open('..', os.O_RDONLY))",
        "os.open('../../canary', os.O_RDONLY, dir_fd=os.open('kept', os.O_RDONLY))",
        "open('/proc/self/cwd/../canary')",
        "open('../new', 'w')",
        "os.open('../canary', os.O_RDONLY | os.O_TRUNC)",
        "os.rename('../canary', 'mine')",
        "os.rename('kept/b', '../canary')",
        "os.remove('../canary')",
        "os.mkdir('../new')",
        "os.rmdir('../theirs')",
        "open(os.__file__, 'a')",
    ]
    code = """
import os, pathlib, shutil, tempfile
from concurrent.futures import ThreadPoolExecutor
os.makedirs("gone/deep"); os.makedirs("kept"); os.makedirs(os.getcwd(), exist_ok=True)
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda n: pathlib.Path(f"gone/deep/{n}").write_text("é"), range(40)))
os.replace("gone/deep/7", "kept/b"); shutil.rmtree("gone")
with tempfile.TemporaryFile() as file, open(os.devnull, "w") as null:
    file.write(b"x"); null.write("x")
assert not os.path.exists("gone") and os.listdir("kept") == ["b"]
try: open("missing")
except FileNotFoundError: print("missing")
""" + "".join(f"try: {each}; print('done')\nexcept OSError: print('no')\n" for each in refused)
    with spawn(name, code, scratch) as process:
        answers = process.communicate()[0].decode().split()
    assert answers == ["missing", *["no"] * len(refused)]
    assert ((scratch / "kept/b").read_text(), (tmp_path / "canary").read_text()) == ("é", "canary")


def test_with_neither_landlock_nor_bubblewrap_job_code_is_still_confined(monkeypatch):
    if fault := trial.fault_of("broker"):
        pytest.skip(fault)
    monkeypatch.setattr(trial, "fault_of", lambda name: None if name == "broker" else "not here")
    assert FirstThatWorks().confinement() == "broker"


def test_the_brief_promises_no_network_only_where_that_holds(request):
    limits = aitai.JobLimits()
    caps = "may write 256 MB in its own folder, and print 8 MB."
    if FirstThatWorks().confinement():
        expected = f"Its code has no network and one process. It {caps}"
        assert FirstThatWorks().restrictions(limits) == expected
    request.getfixturevalue("no_confinement")
    assert FirstThatWorks().restrictions(limits) == f"Its code {caps}"


EXPECTS = """
import pathlib, subprocess, time, aitai
sandbox = aitai.RunPlugins(aitai.load_settings(sandbox="rlimit")).sandbox
sandbox.expect_module("noting")
while not pathlib.Path("notes").exists():
    time.sleep(0.05)
limits = aitai.JobLimits()
with sandbox.spawn_module("noting", pathlib.Path("scratch"), limits, subprocess.DEVNULL) as job:
    job.wait()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere each job starts an interpreter.")
def test_an_expected_module_is_imported_early_and_runs_only_when_spawned(scratch, tmp_path):
    notes = tmp_path / "notes"
    (tmp_path / "noting.py").write_text(
        f"with open({str(notes)!r}, 'a') as file: print(__name__, file=file)"
    )
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", EXPECTS], env=env, check=True, timeout=60)
    assert notes.read_text().split() == ["noting", "__main__"]


def test_the_trial_tells_a_sandbox_that_does_not_confine():
    assert "could read outside its folder" in trial.fault_of("rlimit")


@pytest.mark.parametrize("name", CONFINING)
def test_the_starter_job_validates_in_each(name):
    aitai.new_job("job", "ledger")
    assert (
        str(aitai.check_job("job", settings=aitai.load_settings(sandbox=name)))
        == "The job is valid."
    )


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a process can leave its parent")
def test_without_confinement_processes_are_still_counted_and_ended(scratch):
    daemon = "subprocess.Popen(['sleep', '99'], start_new_session=True)"
    start = "import subprocess, time\nfor _ in range({}): " + daemon + "\n"
    with spawn("rlimit", start.format(3) + "print(flush=True); time.sleep(99)", scratch) as process:
        process.stdout.readline()
        assert len(processes_in(scratch)) == 4
    assert processes_in(scratch) == []
    with (
        pytest.raises(aitai.JobError, match="more than 64"),
        spawn("rlimit", start.format(80) + "time.sleep(99)", scratch) as process,
    ):
        process.wait(30)
    assert processes_in(scratch) == []


@pytest.mark.parametrize("name", [*CONFINING, "rlimit"])
def test_job_code_ends_when_its_trainer_is_killed(name, scratch):
    trainer = f"""
import aitai, pathlib, sys, time
sandbox = aitai.installed().get("sandboxes", {name!r})()
command = [sys.executable, "-c", "print(flush=True)\\nwhile True: pass"]
with sandbox.spawn(command, pathlib.Path({str(scratch)!r}), aitai.JobLimits(), 2) as process:
    print(process.stdout.readline(), flush=True)
    time.sleep(99)
"""
    with subprocess.Popen([sys.executable, "-c", trainer], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        job = processes_in(scratch)
        process.send_signal(signal.SIGKILL)
    assert job and psutil.wait_procs(job, timeout=20)[1] == []


def test_a_family_in_one_file_beside_other_libraries_is_hidden(command, tmp_path):
    if FirstThatWorks().confinement() is None:
        pytest.skip("no sandbox confines here")
    env = plugins.install(tmp_path, "my_family", FAMILY)
    site = Path(env["PYTHONPATH"])
    (site / "library").mkdir()
    (site / "library/__init__.py").write_text("")
    (site / "notes.txt").write_text("a user's file")
    compiled = f"__pycache__/my_family.{sys.implementation.cache_tag}.pyc"
    rubric = f"""import library, os
for name in ("my_family.py", "notes.txt", {compiled!r}):
    try:
        raise ValueError(open({str(site)!r} + "/" + name, "rb").read())
    except OSError:
        pass
return 0"""
    job = write_job(tmp_path / "job", "m", rubric)
    done = command("job", "check", job, "--family", "mine", "--set", "job.models=m", env=env)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_link_out_of_the_job_makes_it_invalid(tmp_path):
    job = write_job(tmp_path / "job", "m")
    (tmp_path / "secret").write_text("canary")
    (job / "same.py").symlink_to("job_env.py")
    settings = aitai.load_settings(job={"models": ["m"]})
    assert aitai.check_job(job, settings=settings).valid
    (job / "data").symlink_to(tmp_path)
    (job / "key").symlink_to(tmp_path / "secret")
    os.mkfifo(job / "pipe")
    problems = aitai.check_job(job, settings=settings).problems
    assert sorted(problem.file for problem in problems) == ["data", "key", "pipe"]


def test_a_run_where_job_code_could_read_it_is_refused(cli, tmp_path):
    if FirstThatWorks().confinement() is None:
        pytest.skip("no sandbox confines here")
    done = cli("run", "--set", f"sandboxes.auto.readable=['{tmp_path}']", "--out", "run")
    assert done.exit_code == 2 and "Job code can read run" in done.stderr


def test_doctor_says_what_is_in_force(request):
    [found] = FirstThatWorks().diagnose()
    assert found.detail.startswith(f"{FirstThatWorks().confinement() or 'none'} is in force")
    request.getfixturevalue("no_confinement")
    [found] = FirstThatWorks().diagnose()
    assert found.status == "warning" and "this kernel lacks it" in found.detail
    with pytest.raises(aitai.UsageError, match="landlock: this kernel lacks it"):
        RunPlugins(aitai.load_settings(sandbox="landlock")).sandbox.confinement()


def test_with_no_confinement_only_shipped_code_runs_unless_the_user_opts_in(no_confinement, cli):
    cli("job", "new", "job", "--family", "multi_hop")
    edit(Path("job/job_env.py"), "CALL_CREDIT = 1.0", "CALL_CREDIT = 0.5")
    assert cli("job", "check", "job").exit_code == 0

    Path("job/json.py").write_text("")
    assert "not the starter job's" in cli("job", "check", "job").stderr
    Path("job/json.py").unlink()
    edit(Path("job/job_env.py"), "CALL_CREDIT = 0.5", "CALL_CREDIT = len(open('job.toml').read())")
    refused = cli("job", "run", "job")
    assert refused.exit_code == 2 and "--allow-unconfined" in refused.stderr
    assert cli("job", "check", "job", "--allow-unconfined").exit_code == 0
    assert cli("job", "check", "job", "--set", "sandbox=rlimit").exit_code == 0

    note = Path("job/.aitai.json")
    note.write_text(json.dumps(json.loads(note.read_text()) | {"by_model": True}))
    assert "A model wrote" in cli("job", "check", "job", "--set", "sandbox=rlimit").stderr


def test_with_no_confinement_an_agent_that_writes_code_is_refused(no_confinement, monkeypatch):
    monkeypatch.setattr(RunPlugins, "agent", Writer())
    with pytest.raises(aitai.UsageError, match="writer agent writes its own code"):
        aitai.run(aitai.load_settings(), "run")
    assert not Path("run").exists()
