"""Evaluations on many families, by the `given` agent. A job of n steps scores n%, over 50%."""

import json
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

import aitai
from aitai_report import ranking
from support import dial as dials

NAMES = ["add", "clock", "coins", "divide", "total"]


def job(folder, percent):
    for name, text in dials.files(percent).items():
        aitai.write_text(Path(folder, name), text)


@pytest.fixture
def evaluated(cli, dial, monkeypatch):
    from aitai_verifiers_jobs import probe

    monkeypatch.setattr(probe, "_try_code", lambda *_: [])

    def run(jobs, out, items=10):
        sets = [f"agents.given.jobs={jobs}", "job.models=m", f"evaluation.items={items}"]
        sets += ["evaluation.dev_items=0", "evaluation.preflight=false"]
        flags = [*(f"--family=drills:{name}" for name in NAMES), *(f"--set={s}" for s in sets)]
        return cli("eval", "--agent=given", "--episodes=1", f"--out={out}", *flags)

    return run


def test_a_report_ranks_the_evaluations_that_compare_and_sets_others_apart(cli, evaluated):
    job("blind", 60)
    for name, percent in zip(NAMES, (20, 70, 80, 90, 100), strict=True):
        job(f"written/{name}", percent)
    assert "Room gained: 0.20 [0.20, 0.20], over 5 families" in evaluated("blind", "a").stdout
    assert evaluated("written", "b").exit_code == evaluated("blind", "c", items=20).exit_code == 0

    same, other = json.loads(cli("report", "a", "b", "c", "--json").stdout)["rankings"]
    first, second = same["standings"]
    assert [first["run"], second["run"], other["standings"][0]["run"]] == ["b", "a", "c"]
    assert list(first["by_family"].values()) == pytest.approx([0, 0.4, 0.6, 0.8, 1])
    expected = aitai.mean([-0.2, 0.2, 0.4, 0.6, 0.8]).model_dump()
    assert second["behind"] == pytest.approx(expected) and same["benchmark"] is None
    shown = cli("report", "a", "b").stdout
    assert "not the conditions of preset bench" in shown and "+0.36 [-0.12, +0.84]" in shown
    assert json.loads(cli("status", "b", "--json").stdout)["room_gained"] == first["room_gained"]


def test_given_names_the_job_that_it_lacks_before_any_work(evaluated):
    job("written/add", 60)
    done = evaluated("written", "run")
    assert done.exit_code == 2 and "written/clock" in "".join(done.stderr.split())
    assert "is no folder" in evaluated("nowhere", "run").stderr and not Path("run").exists()


def record(right, floor, seen=0):
    return aitai.EpisodeRecord(
        id="1",
        family="f",
        attempts=1,
        outcome="scored",
        n=100,
        post=right / 100,
        floor=floor / 100,
        overlap=seen + 7,
        sealed_overlap=7,
    )


@given(st.integers(0, 100), st.integers(0, 100), st.integers(0, 100))
def test_learning_hidden_items_by_heart_gains_no_room(right, floor, seen):
    share = ranking.room_gained(record(right, floor, seen))
    assert 0 <= share <= ranking.room_gained(record(right, floor)) + 1e-9 <= 1 + 2e-9
    assert ranking.room_gained(record(seen, floor, seen)) == pytest.approx(0)
