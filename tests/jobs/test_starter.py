import importlib
import json
import sys
import textwrap
from dataclasses import replace

import pytest

import aitai
from aitai import Setup
from aitai.episodes.workspace import Workspace
from aitai.families.family import split_of
from aitai_verifiers_jobs import job_toml

FAMILIES = [entry.value for entry in aitai.installed().entries("families")]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_a_starter_holds_train_items_and_never_the_generator(family, tmp_path):
    aitai.new_job(tmp_path / "job", family.name)
    code = (tmp_path / "job/job_world.py").read_text()
    assert "def generate" not in code and "def solve" not in code and "aitai_family" not in code
    assert all(f"def {tool.__name__}(" in code for tool in family.tools)
    for name in ("train.jsonl", "harder.jsonl"):
        rows = (tmp_path / "job/data" / name).read_text().splitlines()
        assert {split_of(json.loads(row)["prompt"]) for row in rows} <= {"train"}


@pytest.mark.parametrize("preset", ["quick", "laptop"])
def test_every_option_of_every_choice_applies_and_stays_in_range(preset, multi_hop, tmp_path):
    setup = Setup(aitai.load_settings(preset=preset))
    rules, workspace = setup.rules(multi_hop), Workspace(tmp_path / "job")
    choices = setup.job_format.write_starter(workspace.root, multi_hop, "easy", rules, 0)
    assert len(choices) >= 7
    for edit in (edit for choice in choices for edit in choice.options.values() if edit):
        original = (workspace.root / edit.path).read_text()
        assert workspace.edit_file(**edit.model_dump()) == f"Wrote {edit.path}."
        assert job_toml.check(workspace.root, rules)[1] == []
        (workspace.root / edit.path).write_text(original)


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
