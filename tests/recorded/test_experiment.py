"""The experiment in examples/adapt, and what the manual says of it."""

import importlib
import json
import random
import re
from statistics import fmean

import numpy as np
import pytest
from click.testing import CliRunner

import aitai
from aitai_backend_recorded import Table

FAMILIES = ["ledger", "reasoning_gym:gcd"]


@pytest.fixture
def script(repository, monkeypatch):
    monkeypatch.syspath_prepend(repository / "examples/adapt")
    return importlib.import_module


@pytest.fixture
def table(script):
    return Table.read(script("design").TABLE)


def test_todays_recipes_replay_and_earn_what_the_analysis_says(script, table):
    outcomes = script("outcomes")
    settings = script("design").replay(agent="grid", families=FAMILIES, steps=4, group_size=7)
    expected = outcomes.rewards(outcomes.jobs(table, FAMILIES))
    episodes = aitai.run(settings, "run").episodes()
    assert len({(e.family, e.max_tokens, e.choices["recipe"]) for e in episodes}) == 28
    for each in episodes:
        repeats = expected[each.family, each.max_tokens][each.choices["recipe"]]
        assert min(abs(each.reward - reward) for reward in repeats) < 1e-12


def test_two_pilots_earn_in_a_replay_what_they_earn_in_the_portfolio(script, table):
    outcomes = script("outcomes")
    values = {"agent": "search", "families": FAMILIES, "steps": 4, "group_size": 3, "seed": 1}
    episodes = aitai.run(script("design").replay("episode.pilots=2", **values), "run").episodes()
    assert {episode.reused_pilot for episode in episodes} == {1, 2}
    for each in episodes:
        recipes = outcomes.jobs(table, FAMILIES)[each.family, each.max_tokens]
        repeats = [recipes[pilot.choices["recipe"]] for pilot in each.pilots]
        piloted = [seeds[each.seed % len(seeds)] for seeds in repeats]
        assert each.reward == pytest.approx(outcomes.reward(*piloted))


def test_pilots_replay_on_a_family_with_fewer_dev_items_than_were_asked_for(script):
    values = {"agent": "search", "families": ["reasoning_gym:coin_flip"]}
    assert aitai.plan(script("design").replay("episode.pilots=2", **values)).missing == ()


def test_the_pages_give_the_kept_files_own_figures(script, table, repository):
    page = (repository / "docs/experiment.md").read_text()
    printed = CliRunner().invoke(script("analyse").main, catch_exceptions=False).stdout
    for each in printed.strip().split("\n\n"):
        assert each.startswith("|") and each in page
    assert f"has {table.size} real jobs" in (repository / "docs/recording.md").read_text()

    figures = json.loads(CliRunner().invoke(script("analyse").main, ["--json"]).stdout)
    assert (figures["held_out_families"], figures["agent_seeds"]) == (8, 3)
    assert figures["live_jobs"] >= 24
    for name in ("lead_over_untrained", "lead_over_fixed", "lead_over_search", "over_best_pre"):
        text = "{value:+z.3f} [{low:+z.3f}, {high:+z.3f}]".format(**figures[name])
        assert text in page and text in (repository / "README.md").read_text()


def test_the_analysis_names_the_part_that_has_not_been_run(script, tmp_path):
    done = CliRunner().invoke(script("analyse").main, ["--results", str(tmp_path)])
    assert done.exit_code == 1 and "Run experiment.py measure" in done.stderr


def test_the_kept_rows_are_those_of_the_tables_jobs(script, table):
    design, outcomes, controls, kept = map(script, ("design", "outcomes", "controls", "kept"))
    rows = kept.read(kept.FOLDER, "measure")
    fitted, played = outcomes.jobs(table, design.TRAINING), outcomes.jobs(table, design.HELD_OUT)
    for control in (controls.fixed, controls.portfolio):
        assert list(control(fitted, played)) == [r for r in rows if r.arm == control.__name__]
    rewards = outcomes.rewards(played)
    for row in (r for r in rows if r.arm in ("trained", "untrained", "random", "tree")):
        assert [row.reward] == pytest.approx(rewards[row.family, row.budget][row.recipe], abs=1e-5)


def test_tuning_and_training_met_no_held_out_family(script):
    design, kept = script("design"), script("kept")
    assert {row.family for row in kept.read(kept.FOLDER, "tune")} == set(design.set_aside())
    assert {row.family for row in kept.read(kept.FOLDER, "train")} == set(design.TRAINING)
    assert set(design.set_aside()) < set(design.TRAINING) - set(design.HELD_OUT)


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
    leads = script("headroom").leads(found, 1, "abc")
    assert fmean(leads.values()) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    "of_family, of_seed, seeds", [(1, 0, 3), (1, 0.5, 3), (0, 0, 3), (1, 0, 1)]
)
def test_an_interval_covers_the_true_mean(script, of_family, of_seed, seeds):
    rng, mean = np.random.default_rng(0), script("estimates").mean

    def covers():
        effects = rng.normal(0, of_family, (8, 1)) + rng.normal(0, of_seed, (1, seeds))
        found = mean(effects + rng.normal(0, 0.5, (8, seeds)))
        return found.low < 0 < found.high

    assert 0.93 < fmean(covers() for _ in range(2000)) < 0.99


def test_recording_goes_on_with_what_the_table_lacks(script, table):
    design, gaps = script("design"), script("record").gaps
    assert gaps(table, design.TRAINING + design.HELD_OUT) == {}

    small = table.task("multi_hop", "easy", design.MODELS[0])
    bold = next(j for j in small.jobs if (j.choices["recipe"], j.max_tokens) == ("bold", 5000))
    fewer = small.model_copy(update={"jobs": tuple(job for job in small.jobs if job != bold)})
    found = gaps(Table(format_version=1, tasks=[fewer]), ["multi_hop"])
    assert {(gap.recipes, gap.caps) for gap in found} == {
        (("bold",), (5000,)),
        (("larger",), (5000, 20_000)),
    }
