"""A run that is packed as a zip archive."""

import json
import random
import shutil
import tempfile
import zipfile
from pathlib import Path

import pytest

import aitai
from aitai.store.records import EvaluationNote
from aitai_report import archive, findings
from support import made_up_runs


@pytest.fixture
def run(tmp_path):
    return made_up_runs.write(tmp_path / "runs/mine", 2, size=4)


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    yield
    assert list((tmp_path / "temporary").iterdir()) == []


def pack(folder, inside="."):
    return Path(shutil.make_archive("packed", "zip", folder, inside))


def refusal(cli, path):
    done = cli("report", path)
    assert done.exit_code != 0 and not Path("packed.html").exists()
    return " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("folder", "inside"), [("runs/mine", "."), ("runs", "mine"), (".", "runs")]
)
def test_it_reads_as_its_folder_does_from_whichever_level_it_was_packed(run, cli, folder, inside):
    packed = pack(folder, inside)
    assert findings(packed) == findings(run.root)
    assert cli("report", packed, "--jsonl", "all.jsonl").exit_code == 0
    assert len(Path("all.jsonl").read_text().splitlines()) == len(run.episodes())
    assert Path("packed.html").is_file()


def test_the_archive_is_never_written_over_and_its_name_is_suggested(run, cli):
    before = pack(run.root).read_bytes()
    assert cli("report", "packed.zip", "--out", "packed.zip").exit_code == 2
    assert Path("packed.zip").read_bytes() == before
    assert "Did you mean packed.zip?" in refusal(cli, "packed")


def test_damage_anywhere_gives_a_message_or_changes_nothing(run, cli):
    packed, rng = pack(run.root), random.Random(0)
    whole, expected, refused = packed.read_bytes(), findings(packed), 0
    for _ in range(40):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] ^= 0xFF
        packed.write_bytes(damaged)
        try:
            assert findings(packed) == expected
        except aitai.UsageError as error:
            assert "packed.zip" in str(error)
            refused += 1
    assert refused > 10
    for content in (whole[: len(whole) // 2], b"", b"plain text"):
        packed.write_bytes(content)
        assert "packed.zip is damaged, or isn't a zip archive" in refusal(cli, packed)


@pytest.mark.parametrize("name", ["episodes.jsonl", "run.json", "episodes/*/result.json"])
def test_a_damaged_record_is_named_by_its_place_in_the_archive(run, cli, name):
    path = min(run.root.glob(name))
    path.write_text("{\n" + path.read_text())
    assert f"packed.zip/{path.relative_to(run.root)}" in refusal(cli, pack(run.root))


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_FILES"])
def test_one_past_a_limit_is_refused_before_it_is_unpacked(run, cli, monkeypatch, limit):
    monkeypatch.setattr(archive, limit, 10)
    monkeypatch.delattr(zipfile.ZipFile, "extractall")
    assert "and the limits are" in refusal(cli, pack(run.root))


def test_it_must_hold_exactly_one_run(run, cli):
    shutil.copytree(run.root, "runs/other")
    assert "holds 2 runs, such as mine and other" in refusal(cli, pack("runs"))
    assert "holds no run" in refusal(cli, pack(run.root / "episodes"))


def test_no_path_leads_out_of_it(run, cli, tmp_path):
    for name in ("../../../escaped", str(tmp_path / "escaped")):
        with zipfile.ZipFile(pack(run.root), "a") as packed:
            packed.writestr(name, "text")
        assert "has a path that leads out of it" in refusal(cli, "packed.zip")
    assert list(tmp_path.rglob("escaped")) == []


def test_its_records_bring_none_of_the_readers_own_runs_into_the_page(run, cli, tmp_path):
    private = made_up_runs.write(tmp_path / "private", 4)
    expected = findings(run.root)
    run.add_evaluation(EvaluationNote(folder=private.root, agent="a", families=[], split="eval"))
    run.update_info(settings=run.info.settings.model_copy(update={"earlier_run": private.root}))
    assert findings(pack(run.root)) == expected != findings(run.root)

    record = run.episodes()[0].model_dump(mode="json") | {"id": f"{private.root}/episodes/001-01"}
    (run.root / "episodes.jsonl").write_text(json.dumps(record) + "\n")
    assert "whose id is a path" in refusal(cli, pack(run.root))


def test_a_report_is_rebuilt_from_results_that_an_earlier_release_exported(experiment, cli):
    shutil.copy(experiment, "results.zip")
    assert cli("report", "results.zip").stdout == "Wrote results.html\n"
    page = Path("results.html").read_text()
    assert "030-04" in page and "+0.137 [+0.060, +0.214]" in page
