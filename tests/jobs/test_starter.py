import importlib
import json
import random
import re
import sys
import textwrap
import tomllib
from dataclasses import replace
from typing import Literal

import pytest

import aitai
import aitai_hub
from aitai.episodes.workspace import Workspace
from aitai_verifiers_jobs import job_toml, starter_settings
from support.jobs import hosted, train_items

FAMILIES = [entry.value for entry in aitai.installed().entries("families")]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_a_starter_is_two_short_files_with_no_problem(family, tmp_path):
    aitai.new_job(tmp_path / "job", family.name)
    assert {path.name for path in tmp_path.glob("job/[!.]*")} == {"job.toml", "job_env.py"}
    assert aitai.check_job(tmp_path / "job").problems == ()


def plugins_with(*overrides, preset=None):
    return aitai.RunPlugins(aitai.load_settings(preset=preset, overrides=overrides))


def write_starter(plugins, family, folder):
    """The job's choices and its settings."""
    rules = plugins.rules(family)
    choices = plugins.job_format.write_starter(folder, family, "easy", rules, 0)
    spec, problems = job_toml.check(folder, rules)
    assert problems == []
    return choices, spec.parameters


def drawn(family, job, limit):
    with hosted(job, family) as host:
        return host.demonstrations(limit)


def rows_family(count, prompt="Row {}", **changes):
    def rows(split, n):
        prompts = [f"{prompt.format(i)} of {split}" for i in range(n)]
        return [aitai.Item(prompt=p, answer="yes", query={"answer": "yes"}) for p in prompts]

    return aitai.Family(
        name="rows",
        description="Agree.",
        instructions="Agree.",
        tiers={"easy": aitai.Tier(max_turns=1, examples=0)},
        generate=lambda rng, tier: None,
        solve=lambda query, call: query["answer"],
        splits={"train": rows("train", count)} | {s: rows(s, 5) for s in ("dev", "eval", "sealed")},
        **changes,
    )


@pytest.mark.parametrize("stages", ["rl", "supervised", "supervised,rl"])
@pytest.mark.parametrize("preset", ["quick", "laptop", None])
@pytest.mark.parametrize("fixed", [False, True], ids=["generated", "rows"])
def test_any_options_apply_together_and_give_the_job_that_they_name(
    preset, stages, fixed, multi_hop, tmp_path
):
    plugins, workspace = plugins_with(f"job.stages={stages}", preset=preset), Workspace(tmp_path)
    family = rows_family(30) if fixed else multi_hop
    choices, _ = write_starter(plugins, family, tmp_path)
    originals = {path: path.read_text() for path in tmp_path.glob("job*")}
    keys = {"supervised_steps": "supervised.max_steps", "supervised_lr": "supervised.lr"}
    keys |= {"max_steps": "max_steps", "lr": "trainer.optim.lr"}
    rng = random.Random(0)
    for _ in range(20):
        picks = {choice.name: rng.choice(list(choice.options)) for choice in choices}
        for edit in filter(None, (choice.options[picks[choice.name]] for choice in choices)):
            assert workspace.edit_file(**edit.model_dump()) == f"Wrote {edit.path}."
        spec, problems = job_toml.check(tmp_path, plugins.rules(family))
        assert problems == []
        assert all(str(spec.parameters[keys[name]]) == picks[name] for name in keys.keys() & picks)
        for path, text in originals.items():
            path.write_text(text)
    assert plugins.job_format.is_shipped(tmp_path, family)


def test_both_stages_keep_every_choice_and_option_of_rl_alone(multi_hop, tmp_path):
    alone, _ = write_starter(plugins_with("job.stages=rl"), multi_hop, tmp_path / "alone")
    both, _ = write_starter(plugins_with(), multi_hop, tmp_path / "both")
    options = {choice.name: set(choice.options) for choice in both}
    assert len(alone) == 8 and all(set(each.options) <= options[each.name] for each in alone)


def test_a_stored_starter_is_still_valid(repository):
    stored = repository / "tests/data/format-1/episodes/002-01/job"
    model = tomllib.loads((stored / "job.toml").read_text())["model"]
    assert aitai.check_job(stored, settings=aitai.load_settings(job={"models": [model]})).valid


def test_the_starter_demonstrates_the_oracles_turns_after_the_evaluations_opening(
    multi_hop, tmp_path
):
    plugins, items = plugins_with(), train_items(multi_hop, "supervised", 5)
    write_starter(plugins, multi_hop, tmp_path / "job")
    for shown, item in zip(drawn(multi_hop, tmp_path / "job", 5), items, strict=False):
        question = aitai.Message(role="user", content=item.prompt)
        opening = (*multi_hop.opening("easy").messages, question)
        assert shown.prompt == opening
        assert shown.messages == multi_hop.demonstration(item, start=len(opening))


def test_each_pass_over_a_file_has_every_train_row_in_a_new_order(tmp_path):
    plugins, family = plugins_with(), rows_family(300, reasoning=lambda query: "Why not?")
    _, values = write_starter(plugins, family, tmp_path / "job")
    shown = drawn(family, tmp_path / "job", 600)
    prompts = [each.prompt[-1].content for each in shown]
    assert set(prompts[:300]) == set(prompts[300:]) == {i.prompt for i in family.splits["train"]}
    assert prompts[:300] != prompts[300:]
    assert shown[0].messages[0].content == "Why not?\nAnswer: yes"
    assert values["max_steps"] == 0


@pytest.mark.parametrize("max_steps", [10, 100, 1000])
def test_a_cap_on_steps_makes_batches_larger_and_costs_no_pass(tmp_path, max_steps):
    _, values = write_starter(
        plugins_with(f"job.max_steps={max_steps}"), rows_family(500), tmp_path
    )
    shown = values["supervised.max_steps"] * values["supervised.batch_size"]
    assert shown == pytest.approx(starter_settings.PASSES * 500, rel=0.02)


@pytest.mark.slow
def test_the_default_recipe_fits_a_tight_cap_on_smollm2s_tokens(tmp_path):
    from transformers import AutoTokenizer

    from aitai import syntax_for

    plugins = plugins_with("job.max_tokens=12000", "job.short=false", "job.shared_opening=each")
    tokenizer = AutoTokenizer.from_pretrained(aitai_hub.fetch(plugins.limits.models[0]))
    for family in [*FAMILIES, rows_family(900, "Ærø 東京 {}")]:
        _, values = write_starter(plugins, family, tmp_path / family.name)
        count = values["supervised.max_steps"] * values["supervised.batch_size"]
        count += values["max_steps"] * values["orchestrator.batch_size"]
        texts = [
            syntax_for(tokenizer).render(
                aitai.Request(messages=(*each.prompt, *each.messages), tools=family.toolbox.specs)
            )
            for each in drawn(family, tmp_path / family.name, count)
        ]
        assert 7_000 < sum(len(tokenizer.encode(text)) for text in texts) < 12_000, family.name


def test_the_starter_spends_a_budget_and_a_chooser_can_still_name_its_steps(multi_hop, tmp_path):
    plugins = plugins_with("job.max_tokens=20000")
    choices, values = write_starter(plugins, multi_hop, tmp_path)
    assert (values["supervised.max_steps"], values["max_steps"]) == ("auto", 0)
    aitai.Picks(tmp_path, choices).make({"supervised_steps": "13"})
    spec, _ = job_toml.check(tmp_path, plugins.rules(multi_hop))
    assert spec.parameters["supervised.max_steps"] == 13


@pytest.mark.parametrize("cap", [3_000, 8_000, 20_000])
def test_the_starters_batches_shrink_until_a_budget_pays_for_six(cap, tmp_path):
    plugins = plugins_with(f"job.max_tokens={cap}", "tier=standard")
    family = aitai.installed().family("calc_chain")
    plugins.job_format.write_starter(tmp_path, family, "standard", plugins.rules(family), 0)
    validation = plugins.job_format.for_family(family).validate(
        tmp_path, plugins.rules(family), plugins.sandbox
    )
    assert validation.supervised_steps >= 5 and validation.supervised_tokens > cap * 5 / 6


def test_long_rows_get_room(tmp_path):
    _, values = write_starter(plugins_with(), rows_family(9, "word " * 2500 + "{}"), tmp_path)
    assert values["seq_len"] > 2600


def test_an_oracle_that_is_told_the_answers_teaches_no_guessing(multi_hop, tmp_path):
    answers = {str(item.query): item.answer for item in multi_hop.items("easy", "train", 256)}
    family = replace(multi_hop, solve=lambda query, call: answers.get(str(query), ""))
    _, values = write_starter(plugins_with(), family, tmp_path / "job")
    assert (values["supervised.max_steps"], values["max_steps"]) == (0, 16)
    with pytest.raises(aitai.UsageError, match="nothing to demonstrate"):
        write_starter(plugins_with("job.stages=supervised"), family, tmp_path / "other")


@pytest.mark.parametrize("stages", ["rl", "supervised,rl"])
@pytest.mark.parametrize(("verdict", "score"), [("0.25", 0.25), ("re.match('x', 'y')", 0)])
def test_the_rubric_pays_what_the_checker_gives(tmp_path, stages, verdict, score):
    (tmp_path / "task.py").write_text(
        "import re\n"
        "def generate(rng): return {'prompt': str(rng.random()), 'answer': 'a'}\n"
        f"def check(world, answer, expected): return answer == expected or {verdict}\n"
    )
    plugins, job = plugins_with(f"job.stages={stages}"), tmp_path / "job"
    write_starter(plugins, family := plugins.family(str(tmp_path / "task.py")), job)
    wrong = aitai.Rollout(messages=(aitai.say("Answer: b").message,), stop="answered")
    with hosted(job, family) as host:
        host.load_tasks(1)
        assert host.score(host.begin(0)[0], wrong).terms == {"correct": score, "calls": 0}


@pytest.mark.parametrize("stages", ["rl", "supervised", "supervised,rl"])
@pytest.mark.parametrize("short", [True, False])
def test_the_template_is_valid_and_the_guide_teaches_what_is_allowed(
    multi_hop, tmp_path, stages, short
):
    plugins = plugins_with(f"job.stages={stages}", f"job.short={short}".lower())
    family = multi_hop if short else None
    job_format, rules = plugins.job_format.for_family(family), plugins.rules(family)
    job_format.write_template(tmp_path, rules)
    assert job_format.validate(tmp_path, rules, plugins.sandbox).valid
    assert job_format.is_shipped(tmp_path, None)

    guide = job_format.guide(rules.limits)
    assert ("supervised" in guide) == ("supervised" in stages)
    toml = re.findall(r"(?s)```toml\n(.*?)```", guide)[-1]
    (tmp_path / "job.toml").write_text(re.sub("ONE OF.*S", rules.limits.models[0], toml))
    (tmp_path / "job_env.py").write_text("\n".join(re.findall(r"(?s)```python(.*?)```", guide)))
    assert str(job_format.validate(tmp_path, rules, plugins.sandbox)) == "The job is valid."


@pytest.mark.parametrize("stages", ["rl", "supervised"])
def test_a_long_template_is_valid_and_has_its_opening_and_its_tools(multi_hop, tmp_path, stages):
    def run(world, how: Literal["a", "b"], sizes: list[int], note: str | None = None):
        r"""Takes "a" or \n "b"."""

    family = replace(multi_hop, tools=[*multi_hop.tools, run])
    plugins, job, log = (
        plugins_with(f"job.stages={stages}", "job.short=false"),
        tmp_path / "job",
        tmp_path / "log",
    )
    detailed = plugins.rules(family).model_copy(update={"detailed": True})
    plugins.job_format.for_family(family).write_template(job, detailed)
    assert plugins.job_format.validate(job, plugins.rules(family), plugins.sandbox).valid
    with plugins.job_format.host(job, plugins.limits, plugins.sandbox, seed=0, log=log) as host:
        assert host.begin(0)[1][:-1] == family.opening("easy").messages
        for ours, theirs in zip(host.tools(), family.toolbox.specs, strict=True):
            assert (ours.signature, ours.description) == (theirs.signature, theirs.description)
            assert ours.parameters["required"] == theirs.parameters["required"]
        assert ours.arguments["how"]["enum"] == ["a", "b"]


def test_a_long_template_gets_a_files_train_rows_and_no_others(multi_hop, tmp_path):
    plugins, family = plugins_with("job.short=false"), rows_family(300)
    plugins.job_format.for_family(multi_hop).write_template(tmp_path, plugins.rules(multi_hop))
    assert not (tmp_path / "data").exists()
    plugins.job_format.for_family(family).write_template(tmp_path, plugins.rules(family))
    rows = list(map(json.loads, (tmp_path / "data/train.jsonl").read_text().splitlines()))
    assert {row["prompt"] for row in rows} == {item.prompt for item in family.splits["train"]}
    assert rows[0]["turns"] == [{"role": "assistant", "content": "Answer: yes"}]


@pytest.fixture
def family_from(tmp_path, monkeypatch, multi_hop):
    def load(source):
        (tmp_path / "someones_family.py").write_text(textwrap.dedent(source))
        monkeypatch.syspath_prepend(tmp_path)
        module = importlib.import_module("someones_family")
        return replace(multi_hop, tools=[module.tool], generate=module.generate)

    yield load
    sys.modules.pop("someones_family", None)


def test_the_copy_has_all_that_the_tools_use_and_nothing_else(family_from):
    code = aitai.tools_and_checker(
        family_from("""
            from __future__ import annotations
            import functools, math, random
            from typing import Literal
            TABLE = {}
            TABLE["a"] = 1
            TABLE.update(b=2)
            secret = "the generator's"

            @functools.cache
            def helper(key):
                secret = TABLE[key]
                return math.factorial(secret + 1)

            def tool(world, key: Literal["a", "b"]):
                return helper(key)

            def generate(rng, tier):
                return random.choice(secret)
        """)
    )
    names = {}
    exec(code, names)
    assert names["tool"]({}, "b") == 6
    assert "Literal" in names
    assert not {"secret", "random", "generate"} & set(names)


def test_tools_that_use_the_generator_are_refused(family_from):
    family = family_from("def generate(rng, tier): ...\ndef tool(world): return generate(0, 0)\n")
    with pytest.raises(aitai.AitaiError, match="use the generator"):
        aitai.tools_and_checker(family)
