import csv
import json
import shutil
from pathlib import Path

import pytest

from support import made_up_runs

FORMULA = '=HYPERLINK("x"),\n"quoted"\x1b[31m'


@pytest.fixture
def run(tmp_path):
    return made_up_runs.write(tmp_path / "run", 3, text=FORMULA)


def test_episodes_go_to_csv_and_jsonl_and_text_stays_text(run, cli):
    done = cli("report", "run", "--csv", "all.csv", "--jsonl", "all.jsonl")
    assert done.exit_code == 0 and (run.root / "report.html").is_file()
    with Path("all.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    lines = [json.loads(line) for line in Path("all.jsonl").read_text().splitlines()]
    episodes = run.episodes()
    assert [row["id"] for row in rows] == [line["id"] for line in lines] == [e.id for e in episodes]
    assert [float(row["reward"]) if row["reward"] else None for row in rows] == [
        e.reward for e in episodes
    ]
    assert {row["error"] for row in rows} == {"", f"'{FORMULA}"} and "terms.validation" in rows[0]
    assert {line["error"] for line in lines} == {None, FORMULA}
    crashed = next(episode.id for episode in episodes if episode.error)
    assert "\x1b" not in cli("show", "run", crashed).stdout


def test_the_episodes_of_a_runs_evaluations_are_exported_once(transfer, cli):
    def held_out(*runs):
        assert cli("report", *runs, "--csv", "all.csv").exit_code == 0
        with Path("all.csv").open(newline="", encoding="utf-8") as file:
            rows = [row for row in csv.DictReader(file) if row["family"] == "triage"]
        assert len(rows) == 70 and {row["split"] for row in rows} == {"sealed"}
        return {(row["run"], row["folder"]) for row in rows if row["agent"] == "random"}

    assert held_out(transfer) == {("transfer", "evals/random")}
    assert held_out(transfer, transfer / "evals/random") == {("random", ".")}


def test_an_export_never_replaces_a_file_of_the_run(run, cli):
    for flag, name in (
        ("--jsonl", "episodes.jsonl"),
        ("--out", "run.json"),
        ("--csv", "steps.jsonl"),
    ):
        before = (run.root / name).read_bytes()
        assert cli("report", "run", flag, f"run/{name}").exit_code == 2
        assert (run.root / name).read_bytes() == before


def test_metrics_go_to_wandb_when_asked(run, command, tmp_path):
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(tmp_path)}
    done = command("report", "run", "--wandb", "my-project", "--json", env=offline)
    assert done.returncode == 0, done.stderr
    [log] = Path(json.loads(done.stdout)["wandb"][0]).parent.glob("*.wandb")
    sent = log.read_bytes()
    assert all(key in sent for key in (b"my-project", b"terms/job_quality", b"held_out/triage"))
    assert str(run.info.settings.seed).encode() not in sent


def test_rescore_shows_the_rankings_that_change_and_writes_nothing(cli, repository, tmp_path):
    stored = shutil.copytree(repository / "tests/data/format-1", tmp_path / "stored")
    before = {path: path.read_bytes() for path in stored.rglob("*") if path.is_file()}
    same = json.loads(cli("rescore", stored, "--json").stdout)
    assert same["changed"] == [] and all(
        old == pytest.approx(new) for old, new in same["rewards"].values()
    )

    only_validation = ["--set=reward.weights.job_quality=0", "--set=reward.weights.train_speed=0"]
    found = json.loads(cli("rescore", stored, *only_validation, "--json").stdout)
    assert {new for _, new in found["rewards"].values()} == {0.35}
    assert [(len(c["before"]), len(c["after"]), c["pairs"]) for c in found["changed"]] == [
        (3, 1, 3)
    ] * 2
    assert "001-01 = 001-02 = 001-03" in cli("rescore", stored, *only_validation).stdout
    assert "'steps' is no part of the reward" in cli("rescore", stored, "--set=steps=9").stderr
    assert {path: path.read_bytes() for path in stored.rglob("*") if path.is_file()} == before
