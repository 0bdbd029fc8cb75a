"""The benchmark: its rule, its fixed items, and the figures that examples/bench keeps."""

import hashlib
import importlib
import json
import sys
import tomllib

import click
import pytest
from click.testing import CliRunner

import aitai

SCRIPTS = ("design", "screen", "screen_job", "blind", "keep", "table")


@pytest.fixture
def script(repository, monkeypatch):
    monkeypatch.syspath_prepend(repository / "examples/bench")
    yield importlib.import_module
    for name in SCRIPTS:
        sys.modules.pop(name, None)


@pytest.fixture(scope="module")
def bench():
    return aitai.RunPlugins(aitai.load_settings(preset="bench"))


def test_the_split_is_the_one_that_was_fixed_and_both_sides_have_tools(script, bench):
    kinds = ["rules", "sums", "deduction", "actions", "numerals", "state"]
    assert script("design").held_out_kinds() == kinds
    for side, fewest in ((bench.families, 30), (bench.held_out_families, 10)):
        assert len(side) >= fewest and {bool(family.tools) for family in side} == {True, False}


def test_a_member_has_a_low_floor_that_some_job_clearly_passed(script):
    def standing(name="drills:total", **measured):
        def row(right):
            return {"values": [1] * right + [0] * (64 - right)}

        rows = {"facts": row(6) | {"hidden_items": 100}}
        return script("screen").standing(name, rows | {k: row(v) for k, v in measured.items()})

    assert standing() == standing(starter=8) == "needs written"
    assert standing("reasoning_gym:lcm") == "needs starter"
    assert standing(written=50) == "needs untrained"
    assert standing(written=50, untrained=40) == "floor too high"
    assert standing(written=8) == standing(written=22, untrained=20) == "no gain"
    assert standing(starter=16, untrained=2) == standing(written=16, untrained=2) == "member"


def test_the_preset_is_what_the_whole_screen_gives(script, repository, monkeypatch):
    screen = script("screen")
    shipped = repository / "task_families/drills/aitai_family_drills/bench.toml"
    assert shipped.read_text().strip() == screen.preset().strip()
    rows = screen.read() | {"reasoning_gym:gcd": {}}
    monkeypatch.setattr(screen, "read", lambda: rows)
    with pytest.raises(click.ClickException, match="1 candidates have yet"):
        screen.preset()


def test_version_1_keeps_its_items(bench):
    """Other items make another benchmark, which needs a new version and a new screen."""
    digest = hashlib.sha256()
    for family in (*bench.families, *bench.held_out_families):
        items = bench.hidden_items(family, "eval")
        assert len({aitai.identity(item) for item in items}) == 100
        opening = family.opening(bench.settings.tier_of(family.name))
        texts = [opening.sampling.max_tokens, [message.content for message in opening.messages]]
        digest.update(json.dumps([texts, [(i.prompt, i.answer) for i in items]]).encode())
    assert digest.hexdigest()[:16] == "a8a98b62a499bf3b"


def test_the_manual_has_the_table_that_the_kept_results_give(script, repository):
    table, page = script("table"), (repository / "docs/benchmark.md").read_text()
    for line in CliRunner().invoke(table.main, catch_exceptions=False).stdout.splitlines():
        assert line in page
    found = json.loads(CliRunner().invoke(table.main, ["--json"]).stdout)
    leads = [(s["one_shot"] + s["pilots"]) / 2 - s["blind"] for s in found["scores"].values()]
    assert found["written_over_blind"] == pytest.approx(aitai.mean(leads).model_dump())
    assert found["families"] == 41


def test_the_task_blind_job_is_the_one_that_did_best_on_training_families(script):
    blind, design = script("blind"), script("design")
    means = {job: sum(scores.values()) for job, scores in blind.scores().items()}
    kept = tomllib.loads((script("table").HERE / "jobs/blind/job.toml").read_text())["supervised"]
    assert blind.JOBS[max(means, key=means.get)] == {"supervised.batch_size": kept["batch_size"]}
    assert not any(map(design.is_held_out, blind.FAMILIES))


def test_each_written_job_was_trained_on_two_seeds_and_its_settings_are_valid(script, bench):
    table = script("table")
    for arm in table.WRITTEN:
        for family in bench.held_out_families:
            assert len({episode.seed for episode in table.read()[arm][family.name]}) == 2
            job = table.HERE / "jobs" / arm / family.name.rpartition(":")[2]
            job_format = bench.job_format.for_family(family)
            assert job_format.validate_settings(job, bench.rules(family), bench.sandbox).valid
