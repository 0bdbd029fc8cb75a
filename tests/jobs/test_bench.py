"""The benchmark in examples/bench: its rule, its screen so far, and its one number."""

import importlib
import sys

import click
import pytest

import aitai


@pytest.fixture
def script(repository, monkeypatch):
    monkeypatch.syspath_prepend(repository / "examples/bench")
    monkeypatch.delitem(sys.modules, "design", raising=False)  # examples/adapt has one too.
    yield importlib.import_module
    for name in ("design", "screen", "rank"):
        sys.modules.pop(name, None)


def test_the_split_is_the_one_that_was_fixed_and_both_sides_have_tools(script):
    design = script("design")
    kinds = ["rules", "sums", "deduction", "actions", "numerals", "state"]
    assert design.held_out_kinds() == kinds
    assert {design.is_held_out(name) for name in design.KIND_OF if "@" in name} == {True, False}


def test_a_member_has_a_low_floor_that_some_job_clearly_passed(script):
    def standing(untrained, **jobs):
        def row(right):
            return {"values": [1] * right + [0] * (64 - right)}

        rows = {"facts": row(6) | {"hidden_items": 100}}
        rows |= {what: row(right) for what, right in {"untrained": untrained, **jobs}.items()}
        return script("screen").standing("reasoning_gym:lcm", rows)

    assert standing(40) == "floor too high" and standing(2) == "needs starter"
    assert standing(2, starter=8) == standing(20, starter=22) == "no gain"
    assert standing(2, starter=16) == standing(2, starter=8, written=16) == "member"


def test_there_is_no_preset_until_every_candidate_is_screened(script, monkeypatch):
    screen = script("screen")
    monkeypatch.setattr(screen, "standing", lambda name, rows: "member")
    aitai.write_text(path := screen.Path("bench.toml"), screen.preset())
    settings = aitai.load_settings(path)
    assert settings.tier_of("triage") == "standard" and "triage" in settings.held_out.families
    assert not set(settings.families) & set(settings.held_out.families)
    monkeypatch.setattr(
        screen, "standing", lambda name, _: "needs facts" if "gcd" in name else "member"
    )
    with pytest.raises(click.ClickException, match="1 candidates have yet"):
        screen.preset()


def test_evaluations_are_ranked_by_the_room_that_they_gained(script, dial, monkeypatch):
    """A job of n steps scores n% here, and the floor is 50%."""
    from aitai_verifiers_jobs import probe

    monkeypatch.setattr(probe, "_try_code", lambda *_: [])

    def evaluated(steps, items=10):
        settings = aitai.load_settings(
            agent="fixed",
            agents={"fixed": {"choices": {"max_steps": steps}}},
            job={"models": ["m"]},
            held_out={"families": ["multi_hop", "dispatch"], "episodes": 1},
            evaluation={"items": items, "dev_items": 0, "preflight": False},
        )
        return aitai.evaluate_agent(settings, out=f"{steps}-{items}")

    worse, better = evaluated(20), evaluated(80)
    first, second = script("rank").ranking([worse, better])
    assert first["run"] == str(better.root) and second["room_gained"]["value"] == 0
    assert first["room_gained"]["value"] == second["behind_the_best"]["value"] == pytest.approx(0.6)
    with pytest.raises(aitai.UsageError, match="has other items"):
        script("rank").ranking([better, evaluated(80, items=5)])
