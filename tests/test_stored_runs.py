"""A run that an earlier release stored, cut down to its records, stays readable."""

import json
import shutil

import pytest

import aitai
from aitai import RunPlugins


@pytest.fixture
def stored(repository, tmp_path):
    return shutil.copytree(repository / "tests/data/format-1", tmp_path / "run")


def test_every_stored_field_is_read_back(stored):
    run = aitai.RunFolder.open(stored)
    lines = [json.loads(line) for line in (stored / "episodes.jsonl").read_text().splitlines()]
    for line, episode in zip(sorted(lines, key=lambda e: e["id"]), run.episodes(), strict=True):
        assert episode.model_dump(mode="json", include=set(line)) == line
    assert (run.state, len(run.baselines()), len(run.steps())) == ("finished", 2, 2)
    assert len(run.curve("002-01")) == run.episodes()[3].usage.steps


def test_rewards_can_be_worked_out_again_from_the_records(stored):
    run = aitai.RunFolder.open(stored)
    reward = RunPlugins(run.info.settings).reward
    again = [reward.apply(e.model_copy(update={"reward": None})).reward for e in run.episodes()]
    assert again == pytest.approx([episode.reward for episode in run.episodes()])


def test_a_stored_job_still_validates_and_its_episode_shows(stored, cli):
    assert cli("job", "check", stored / "episodes/002-01/job").stdout == "The job is valid.\n"
    assert "submit_job()" in cli("show", stored, "002-01").stdout


def test_a_line_that_is_still_being_written_is_passed_over(stored):
    with (stored / "episodes.jsonl").open("a") as file:
        file.write('{"id": "003-')
    assert len(aitai.RunFolder.open(stored).episodes()) == 6


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("run.json", '"format_version": 1', '"format_version": 99', "Upgrade aitai"),
        ("run.json", "{", "", "damaged"),
        ("episodes.jsonl", "{", "", "line 1, is damaged"),
    ],
)
def test_a_newer_or_damaged_run_gets_a_clear_message(stored, cli, name, old, new, message):
    (stored / name).write_text((stored / name).read_text().replace(old, new, 1))
    done = cli("status", stored)
    assert done.exit_code != 0 and message in done.stderr
