"""The parts of the manual that repeat the code."""

import json
import re

import aitai
from aitai.setup import Setup
from aitai_verifiers_jobs import job_toml


def blocks(path, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", path.read_text())


def test_the_tutorial_builds_the_example_family(repository):
    example = repository / "examples/lights/aitai_family_lights/__init__.py"
    assert (
        "\n\n".join(blocks(repository / "docs/writing-a-family.md", "python"))
        == example.read_text()
    )


def test_the_jobs_page_gives_every_range_and_a_valid_example(repository, tmp_path):
    page, rules = repository / "docs/jobs.md", Setup(aitai.load_settings()).rules(None)
    for key, parameter in rules.parameters.items():
        assert (
            f"| `{key}` | {json.dumps(parameter.default)} | {parameter.range} |" in page.read_text()
        )
    (tmp_path / "job.toml").write_text(blocks(page, "toml")[0])
    assert job_toml.check(tmp_path, rules)[1] == []


def test_the_examples_of_settings_load(repository, tmp_path):
    for page in ("commands.md", "reward.md"):
        (tmp_path / "run.toml").write_text(blocks(repository / "docs" / page, "toml")[0])
        assert aitai.load_settings("run.toml") != aitai.load_settings()


def test_links_lead_somewhere(repository):
    for page in (repository / "README.md", *repository.glob("docs/*.md")):
        for path, _, heading in re.findall(r"\]\((?!http)([^)#]*)(#([^)]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if heading:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]
