"""The agent that aitai ships, and what `make run` does with it."""

import json

import pytest

import aitai
from aitai_writer import Writer


def test_the_adapter_is_small_and_names_its_public_base_model():
    assert sum(path.stat().st_size for path in Writer.weights.iterdir()) <= 10_000_000
    base = json.loads((Writer.weights / "adapter_config.json").read_text())
    assert base["base_model_name_or_path"] == "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert base["base_model_name_or_path"] in (Writer.weights / "README.md").read_text()


def test_a_run_starts_from_the_shipped_adapter_unless_it_names_another(tmp_path):
    assert aitai.load_settings(preset="demo").start == str(Writer.weights)
    assert aitai.settings_from(tmp_path, agent="writer").start == str(tmp_path)
    assert aitai.load_settings(preset="writer").start is None


def test_another_outer_trainer_is_refused():
    settings = aitai.load_settings(preset="demo", outer_trainer="tinker")
    assert any("is a torch adapter" in each for each in aitai.plan(settings).missing)


@pytest.mark.slow
def test_the_demo_shows_a_job_that_the_agent_wrote_with_its_gain_and_the_update(cli):
    if not aitai.RunPlugins(aitai.load_settings()).sandbox.confinement():
        pytest.skip("the writer's code needs a sandbox")
    smaller = ["group_size=3", "evaluation.items=8", "pool.workers=1"]
    done = cli("run", "--preset=demo", "--seed=1", "--out=run", *(f"--set={s}" for s in smaller))
    assert done.exit_code == 0, done.stderr
    run = aitai.RunFolder.open("run")
    best = max(run.episodes(), key=lambda each: each.reward)
    assert best.post > best.pre and f"from {best.pre:.2f} to {best.post:.2f}" in done.stdout
    program = (run.job(best.id) / "job_env.py").read_text()
    assert all(line in done.stdout for line in program.splitlines())

    shipped, before, after = (
        (folder / "adapter_model.safetensors").read_bytes()
        for folder in (Writer.weights, run.checkpoint(0), run.checkpoint(1))
    )
    assert shipped == before != after and "The update" in done.stdout
