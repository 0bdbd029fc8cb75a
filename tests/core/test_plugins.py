"""Plugins found through real entry points, in a process of their own."""

import json
import re
import subprocess
import sys
from functools import partial

import pytest

import aitai
from support import plugins


@pytest.fixture
def install(tmp_path):
    return partial(plugins.install, tmp_path)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import not_installed", "No module named 'not_installed'"),
        ("raise SystemExit(3)", "SystemExit"),
        ("@aitai.hookimpl\ndef register_familys(register): ...", "register_familys"),
        ("@aitai.hookimpl\ndef register_families(register): register(3)", "takes a Family"),
        (
            "class Half(aitai.Backend): name = 'half'\n"
            "@aitai.hookimpl\ndef register_backends(register): register(Half)",
            "doesn't define start_worker",
        ),
    ],
)
def test_a_broken_plugin_is_named_once_and_the_rest_work(command, install, source, cause):
    done = command("plugins", "--json", env=install("broken", source))
    assert done.returncode == 0
    [warning] = done.stderr.splitlines()
    assert "Plugin broken failed to load" in warning and cause in warning
    listing = json.loads(done.stdout)
    assert "multi_hop" in [plugin["name"] for plugin in listing["plugins"]]
    assert [fault["plugin"] for fault in listing["faults"]] == ["broken"]


def test_a_name_that_two_plugins_claim_goes_to_neither(command, install):
    env = install(
        "copycat",
        """
        from aitai_family_multi_hop import FAMILY
        @aitai.hookimpl
        def register_families(register): register(FAMILY)
        """,
    )
    done = command("family", "sample", "multi_hop", env=env)
    assert done.returncode == 2
    assert "copycat" in done.stderr and "aitai-family-multi-hop" in done.stderr
    assert command("family", "sample", "ledger", env=env).returncode == 0


def test_a_plugin_can_add_a_command(command, install):
    env = install(
        "greeter",
        """
        @aitai.hookimpl
        def register_commands(register):
            register(click.Command("greet", callback=lambda: print("hello")))
        """,
    )
    assert command("greet", env=env).stdout == "hello\n"
    assert "greet" in command("--help", env=env).stdout


def test_doctor_fails_on_a_broken_plugin_and_says_what_works(command, install):
    done = command("doctor", "--json", env=install("broken", "1 / 0") | {"HF_HUB_OFFLINE": "1"})
    statuses = {check["subject"]: check["status"] for check in json.loads(done.stdout)["checks"]}
    assert done.returncode == 1
    assert [subject for subject in statuses if statuses[subject] == "error"] == ["broken"]
    assert statuses["torch engine"] == statuses["verifiers"] == "ok"


@pytest.mark.parametrize("line", [["--help"], ["plugins"], ["family", "list"]])
def test_listing_things_imports_nothing_heavy(line):
    heavy = {"torch", "verifiers", "numpy", "tinker", "runpod", "sky", "openai", "huggingface_hub"}
    code = (
        f"import sys; from aitai.cli.main import main; main({line}, standalone_mode=False);"
        f"sys.exit(' '.join({heavy} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_core_names_no_plugin(repository):
    """Apart from names that are plain words too."""
    words = {"auto", "fixed", "full", "ledger", "local", "pilot", "priority", "random", "starter"}
    words |= {"command", "compact", "grid", "recorded", "rows", "search", "teach", "validation"}
    words |= {"given"}
    entries = [entry for entry in aitai.installed().entries() if entry.kind != "commands"]
    names = {name for entry in entries for name in (entry.name, entry.distribution)}
    names = (names - words) | {"job.toml", "job_env.py"}
    for path in (repository / "core/aitai").rglob("*.py"):
        if path.name == "migrations.py":  # It has to name what earlier releases stored.
            continue
        text = path.read_text()
        assert not [name for name in names if re.search(rf"\b{re.escape(name)}\b", text)], path
