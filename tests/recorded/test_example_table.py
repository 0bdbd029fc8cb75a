"""The table in examples/adapt, and what the manual says of it."""

import re

import pytest

import aitai
from aitai_backend_recorded import Table

FAMILIES = ["ledger", "reasoning_gym:gcd"]


@pytest.fixture
def table(repository):
    return repository / "examples/adapt/jobs.json.gz"


@pytest.fixture
def replay(table):
    def settings(*overrides, **values):
        overrides += (f"backends.recorded.table={table}", "episode.budgets=5000,20000")
        overrides += ("evaluation.preflight=false", "job_formats.verifiers.train_items=2")
        config = table.with_name("recipes.toml")
        return aitai.load_settings(
            config, preset="suite", backend="recorded", overrides=overrides, **values
        )

    return settings


def test_todays_recipes_get_the_scores_that_were_recorded(replay, table):
    settings = replay(agent="grid", families=FAMILIES, steps=4, group_size=7)
    episodes, recorded = aitai.run(settings, "run").episodes(), Table.read(table)
    assert len({(e.family, e.max_tokens, e.choices["recipe"]) for e in episodes}) == 28
    for each in episodes:
        assert each.post in [
            job.scores.accuracy.value
            for job in recorded.task(each.family, "easy", each.model).jobs
            if (job.max_tokens, job.choices["recipe"]) == (each.max_tokens, each.choices["recipe"])
        ]


def test_pilots_replay_on_a_family_with_fewer_dev_items_than_were_asked_for(replay):
    values = {"agent": "search", "families": ["reasoning_gym:coin_flip"]}
    assert aitai.plan(replay("episode.pilots=2", **values)).missing == ()


def test_the_page_gives_the_tables_size(table, repository):
    page = (repository / "docs/recording.md").read_text()
    assert f"has {Table.read(table).size} real jobs" in page


def test_the_pages_settings_load(repository, tmp_path):
    for name in ("recording.md", "jobs.md"):
        text = re.findall(r"(?s)```toml\n(.*?)```", (repository / "docs" / name).read_text())[-1]
        (tmp_path / "mine.toml").write_text(text)
        job_format = aitai.RunPlugins(aitai.load_settings("mine.toml")).job_format
        assert len(job_format.settings.recipes) == 2
