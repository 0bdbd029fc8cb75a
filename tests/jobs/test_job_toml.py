import pytest
from hypothesis import given, strategies as st

import aitai
from aitai import RunPlugins
from aitai_torch_engine.hyperparameters import Hyperparameters
from aitai_verifiers_jobs import job_toml

RULES = RunPlugins(aitai.load_settings(overrides=["job.models=small,large"])).rules(None)
GOOD = """\
model = "small"

[prime_rl]
max_steps = 12

[prime_rl.orchestrator]
batch_size = 32
group_size = 8

[prime_rl.trainer.optim]
lr = 1e-3
"""


def check(folder, content):
    (folder / "job.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return job_toml.check(folder, RULES)


def test_every_setting_gets_an_explicit_value(tmp_path):
    spec, problems = check(tmp_path, GOOD)
    assert problems == []
    assert set(spec.parameters) == set(RULES.parameters)
    assert spec.parameters["trainer.optim.lr"] == 0.001
    assert spec.parameters["trainer.model.lora.rank"] == 8


@pytest.mark.parametrize(
    "content",
    [
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        GOOD.replace("\n", "\r\n"),
        GOOD.replace("\n", "\r"),
        "\n\n# a note\n" + GOOD.replace("\n", "  \n\n").strip(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert check(tmp_path, content) == check(tmp_path, GOOD)


def test_every_problem_is_reported_at_once_with_its_line_and_fix(tmp_path):
    text = GOOD.replace("small", "huge").replace("= 12", "= 5000").replace("= 32", "= 30")
    spec, problems = check(tmp_path, text.replace("lr =", "max_nrom ="))
    assert spec is None
    assert [(problem.line, problem.fix) for problem in problems] == [
        (1, 'Set model, above the first table, to "small" or "large".'),
        (4, "Use a whole number from 0 to 100."),
        (7, "Make the batch a whole number of groups."),
        (11, "Did you mean 'max_norm'?"),
    ]


@pytest.mark.parametrize(
    ("lines", "fix"),
    [
        ("prime_rl.max_steps = true", "whole number"),
        ("prime_rl.max_steps = 1.5", "whole number"),
        ('prime_rl.max_steps = "3"', "whole number"),
        ("prime_rl.MAX_STEPS = 3", "Write max_steps under [prime_rl]"),
        ("max_steps = 3", "Write max_steps under [prime_rl]"),
        ("prime_rl.lr = 0.1", "Write lr under [prime_rl.trainer.optim]"),
        ("prime_rl.trainer.optim = { lr = nan }", "a number from"),
        ("prime_rl.trainer.optim.lr = inf", "a number from"),
        ('prime_rl.trainer.optim.type = "muon"', '"adamw" or "sgd"'),
        ('prime_rl.trainer.loss.type = "custom"', '"default" or "ipo"'),
        ('prime_rl.trainer.loss.import_path = "os.system"', "Remove it"),
        ('prime_rl.output_dir = "elsewhere"', "Remove it"),
        ("prime_rl.trainer.scheduler.warmup_steps = 2", '"linear" or "cosine"'),
        ('prime_rl.trainer.scheduler.type = "linear"', "make their sum"),
        ("oops oops", "valid TOML"),
    ],
)
def test_nothing_is_silently_ignored(tmp_path, lines, fix):
    spec, [problem] = check(tmp_path, f'model = "small"\n{lines}\n')
    assert spec is None
    assert problem.line == 2
    assert fix in problem.fix


def test_a_huge_file_is_refused_by_its_size(tmp_path):
    _, [problem] = check(tmp_path, GOOD + "#" * 2_000_000)
    assert "1,000,000 bytes" in problem.message


@given(
    key=st.sampled_from([*RULES.parameters, "x", "trainer"]),
    value=st.sampled_from(
        ["0", "-1", "2", "64", "1e400", "0.5", '"sgd"', "[1]", "{}", "2026-01-01"]
    ),
)
def test_a_job_that_passes_is_inside_every_range(tmp_path_factory, key, value):
    spec, problems = check(
        tmp_path_factory.mktemp("job"), f'model = "small"\nprime_rl.{key} = {value}'
    )
    assert bool(problems) == (spec is None)
    assert spec is None or all(RULES.parameters[k].allows(v) for k, v in spec.parameters.items())


def rules_with(stages):
    overrides = ["job.models=small", f"job.stages={stages}"]
    return aitai.RunPlugins(aitai.load_settings(overrides=overrides)).rules(None)


@pytest.mark.parametrize(
    ("stages", "lines", "message"),
    [
        ("rl", "[supervised]\nmax_steps = 2\nlr = 1e-3", "no supervised stage: job.stages is rl"),
        ("rl", "prime_rl.max_steps = 0", "prime_rl.max_steps is 0"),
        ("supervised", "prime_rl.max_steps = 2", "allows no RL: job.stages is supervised"),
        ("supervised", "supervised.max_steps = 0", "supervised.max_steps is 0"),
        ("supervised,rl", "prime_rl.max_steps = 0", "neither stage has a step"),
        ("supervised,rl", "[supervised]\nlr = 1e-3", "[supervised] has no max_steps"),
        ("supervised,rl", "prime_rl.supervised.max_steps = 2", "not an allowed key"),
    ],
)
def test_a_job_keeps_to_the_stages_that_its_run_allows(tmp_path, stages, lines, message):
    (tmp_path / "job.toml").write_text(f'model = "small"\n{lines}\n')
    spec, [problem] = job_toml.check(tmp_path, rules_with(stages))
    assert (spec, problem.line) == (None, 2)
    assert message in problem.message


def test_a_job_with_no_supervised_table_means_the_same_whatever_is_allowed(tmp_path):
    both, _ = check(tmp_path, GOOD)
    alone, _ = job_toml.check(tmp_path, rules_with("rl"))
    assert both.parameters["supervised.max_steps"] == 0
    assert alone.parameters == {k: v for k, v in both.parameters.items() if "supervised" not in k}


@given(
    kind=st.sampled_from(["linear", "cosine"]),
    steps=st.integers(1, 4),
    warmup=st.integers(0, 2),
    decay=st.integers(0, 2),
)
def test_a_schedule_gets_a_warning_just_if_its_last_rate_is_zero(
    tmp_path_factory, kind, steps, warmup, decay
):
    folder = tmp_path_factory.mktemp("job")
    schedule = f'{{type = "{kind}", warmup_steps = {warmup}, decay_steps = {decay}}}'
    text = f'model = "small"\n[prime_rl]\nmax_steps = {steps}\ntrainer.scheduler = {schedule}'
    spec, _ = check(folder, text)
    if spec is not None:
        idle = Hyperparameters.model_validate(spec.parameters).learning_rate(steps - 1) == 0
        assert [problem.line for problem in job_toml.warnings(folder, spec)] == (
            [4] if idle else []
        )


def test_a_schedule_in_a_job_with_no_rl_gets_a_warning(tmp_path):
    rules = aitai.RunPlugins(aitai.load_settings(preset="bench")).rules(None)
    text = f'model = "{rules.limits.models[0]}"\n[prime_rl]\ntrainer.scheduler.type = "linear"\n'
    (tmp_path / "job.toml").write_text(text)
    [warning] = job_toml.warnings(tmp_path, job_toml.check(tmp_path, rules)[0])
    assert (warning.line, warning.severity) == (3, "warning") and "is for RL" in warning.message
