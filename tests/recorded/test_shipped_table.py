"""The table in examples/adapt, and what docs/recording.md says of it."""

import importlib
import random
import re
from statistics import fmean

import pytest
from click.testing import CliRunner

import aitai
from aitai_backend_recorded import Table
from aitai_verifiers_jobs import starter


@pytest.fixture
def script(repository, monkeypatch):
    monkeypatch.syspath_prepend(repository / "examples/adapt")
    return importlib.import_module


def test_todays_recipes_replay_and_earn_what_the_analysis_says(script, monkeypatch):
    monkeypatch.setattr(starter, "TRAIN_ITEMS", 6)
    design, families = script("design"), ["ledger", "reasoning_gym:gcd"]
    settings = design.settings(
        f"backends.recorded.table={design.TABLE}",
        f"episode.budgets={list(design.BUDGETS)}",
        backend="recorded",
        agent="grid",
        families=families,
        steps=4,
        group_size=6,
    )
    expected = script("outcomes").rewards(Table.read(design.TABLE), families)
    episodes = aitai.run(settings, "run").episodes()
    assert len({(e.family, e.max_tokens, e.choices["recipe"]) for e in episodes}) == 24
    for each in episodes:
        repeats = expected[each.family, each.max_tokens][each.choices["recipe"]]
        assert min(abs(each.reward - reward) for reward in repeats) < 1e-12


def test_the_page_gives_the_tables_own_figures(script, repository):
    page = (repository / "docs/recording.md").read_text()
    tables = CliRunner().invoke(script("headroom").main, catch_exceptions=False).stdout
    for table in tables.strip().split("\n\n"):
        assert table.startswith("|") and table in page
    assert f"has {Table.read(script('design').TABLE).size} real jobs" in page


def test_the_pages_settings_load(repository, tmp_path):
    for name in ("recording.md", "jobs.md"):
        text = re.findall(r"(?s)```toml\n(.*?)```", (repository / "docs" / name).read_text())[-1]
        (tmp_path / "mine.toml").write_text(text)
        job_format = aitai.RunPlugins(aitai.load_settings("mine.toml")).job_format
        assert len(job_format.settings.recipes) == 2


@pytest.mark.parametrize("edge, expected", [(0, 0), (0.5, 0.25)])
def test_headroom_is_what_families_differ_by_and_not_their_luck(script, edge, expected):
    """Each half of the families does better by `edge` with a recipe of its own."""
    rng, case = random.Random(0), script("outcomes").Case
    found = {
        case(str(family), 1): {
            name: [edge * (family % 2 == place) + rng.gauss(0, 0.1) for _ in range(2)]
            for place, name in enumerate("abc")
        }
        for family in range(2000)
    }
    assert fmean(script("headroom").leads(found, 1).values()) == pytest.approx(expected, abs=0.01)


def test_recording_goes_on_with_the_families_that_lack_a_seed(script, tmp_path):
    design, still_to_do = script("design"), script("record").still_to_do
    task = Table.read(design.TABLE).task("ledger", "easy", design.settings().job.models[0])
    once = tuple(
        {job.choices["recipe"]: job for job in task.jobs if job.max_tokens == 5000}.values()
    )
    both = ["ledger", "multi_hop"]
    assert still_to_do(tmp_path / "table", both, 5000, 1) == both
    Table(format_version=1, tasks=[task.model_copy(update={"jobs": once})]).write("table")
    assert still_to_do(tmp_path / "table", both, 5000, 1) == ["multi_hop"]
    assert still_to_do(tmp_path / "table", both, 5000, 2) == both
    assert still_to_do(tmp_path / "table", both, 20_000, 1) == both
