"""The agents that choose without learning, and the record of what they chose."""

import json

import pytest

import aitai

SMALL = ["--set=job.models=m", "--set=job.max_steps=40", "--set=evaluation.items=50"]


def episodes(cli, *arguments):
    done = cli("eval", "--family", "multi_hop", *SMALL, *arguments, "--json")
    assert done.exit_code == 0, done.stderr
    found = json.loads(done.stdout)
    return aitai.RunFolder.open(found["run"]), found["episodes"]


def test_fixed_makes_its_choices_however_they_are_written_and_keeps_the_rest(cli, dial):
    given = ["lr=8e-4", "max_steps=32", "call_credit=0", "curriculum=Shortest First"]
    flags = [f"--set=agents.fixed.choices.{each}" for each in given]
    run, [episode] = episodes(cli, "--agent", "fixed", "--episodes", 1, *flags)
    assert episode["choices"] == {
        "model": "m",
        "curriculum": "shortest first",
        "call_credit": "0.0",
        "format_credit": "0.0",
        "max_steps": "32",
        "lr": "0.0008",
        "temperature": "0.7",
        "group_size": "4",
    }
    assert (episode["parameters"]["trainer.optim.lr"], episode["post"]) == (8e-4, 0.32)
    source = (run.episode_folder(episode["id"]) / "job/job_env.py").read_text()
    assert 'CURRICULUM = "shortest first"' in source and "CALL_CREDIT = 0.0" in source
    assert "curriculum shortest first" in cli("show", run.root, episode["id"]).stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "has no choices"),
        (["--set=agents.fixed.choices.max_step=8"], "Did you mean 'max_steps'?"),
        (["--set=agents.fixed.choices.lr=0.1"], "lr can't be 0.1. Give a number from"),
        (["--set=agents.fixed.choices.curriculum=best"], "Choose from: shuffled"),
    ],
)
def test_fixed_refuses_a_choice_that_is_not_on_offer_before_any_work(cli, tmp_path, flags, message):
    done = cli("eval", "--agent", "fixed", "--family", "ledger", *flags, "--out", "run")
    assert done.exit_code == 2 and message in done.stderr
    assert not (tmp_path / "run").exists()


def test_the_record_has_the_options_that_the_job_has(cli, dial):
    _, found = episodes(cli, "--agent", "random", "--episodes", 3)
    assert len({json.dumps(episode["choices"]) for episode in found}) == 3
    for episode in found:
        choices, parameters = episode["choices"], episode["parameters"]
        assert float(choices["lr"]) == parameters["trainer.optim.lr"]
        assert int(choices["max_steps"]) == parameters["max_steps"]
        assert int(choices["group_size"]) == parameters["orchestrator.group_size"]


def test_an_evaluations_dry_run_counts_its_jobs_and_their_cost_and_starts_nothing(cli, tmp_path):
    prices = ["model=m", "usd_per_million_input=1", "usd_per_million_output=5"]
    flags = ["--preset=bench", "--agent=coder", *(f"--set=agents.coder.{p}" for p in prices)]
    plan = json.loads(cli("eval", *flags, "--episodes=3", "--dry-run", "--json").stdout)
    assert (plan["episodes"], plan["baselines"], plan["estimated_usd"]) == (30, 10, 3.0)
    shown = cli("eval", *flags, "--dry-run").stdout
    assert "up to 10," in shown and "steps" not in shown and not (tmp_path / "runs").exists()
