"""The experiment in examples/writer, and what the manual says of it."""

import importlib
import json
import sys
from statistics import fmean

import numpy as np
import pytest
from click.testing import CliRunner

import aitai


@pytest.fixture
def script(repository, monkeypatch):
    monkeypatch.syspath_prepend(repository / "examples/writer")
    yield importlib.import_module
    for name in ("analyse", "chart", "keep"):  # examples/bench has a keep.py too.
        sys.modules.pop(name, None)


def test_the_pages_give_the_kept_files_own_figures(script, repository, tmp_path):
    page, main = (repository / "docs/experiment.md").read_text(), script("analyse").main
    printed = CliRunner().invoke(main, ["--chart=chart.svg"], catch_exceptions=False).stdout
    for table in printed.strip().split("\n\n"):
        assert table.startswith("|") and table in page

    figures = json.loads(CliRunner().invoke(main, ["--json"]).stdout)
    assert figures["steps"] >= 40 and figures["agent_seeds"] >= 2
    assert figures["held_out_families"] == 10
    for name in ("reward_rise", "lead_over_start", "lead_over_blind"):
        text = "{value:+z.3f} [{low:+z.3f}, {high:+z.3f}]".format_map(figures[name])
        assert text in (repository / "README.md").read_text()
    for chart in (tmp_path / "chart.svg", repository / "docs/experiment.svg"):
        assert all(
            f">{own['reward']:.2f}<" in chart.read_text() for own in figures["arms"].values()
        )


def test_the_agents_own_rewards_are_those_that_its_runs_gave(script):
    """The analysis works every arm's reward out again, so that all have the same floors."""
    rows = script("keep").read()
    again = script("analyse").held_out(rows)["trained"]
    for kept, row in zip((each for each in rows if each.arm == "trained"), again, strict=True):
        if not kept.episode.overlap:
            assert row.episode.reward == pytest.approx(kept.episode.reward, abs=1e-3)


def test_neither_imitation_nor_rl_met_a_held_out_family(script, tmp_path):
    script("episodes").main(path := tmp_path / "episodes.jsonl")
    shown = {json.loads(line)["family"].split("@")[0] for line in path.read_text().splitlines()}
    met = {row.episode.family for row in script("keep").read() if row.arm == "training"}
    bench = aitai.load_settings(preset="bench")
    assert met == set(aitai.load_settings(preset="writer").families)
    assert met < shown == set(bench.families) and not shown & set(bench.held_out.families)


@pytest.mark.parametrize(
    "of_family, of_seed, seeds", [(1, 0, 2), (1, 0.3, 2), (1, 0.5, 3), (0, 0, 2), (1, 0, 1)]
)
def test_an_interval_covers_the_true_mean(script, of_family, of_seed, seeds):
    rng, mean = np.random.default_rng(0), script("estimates").mean

    def covers():
        effects = rng.normal(0, of_family, (10, 1)) + rng.normal(0, of_seed, (1, seeds))
        found = mean(effects + rng.normal(0, 0.5, (10, seeds)))
        return found.low < 0 < found.high

    assert 0.93 < fmean(covers() for _ in range(2000)) < 0.99
