import json

import pytest

import aitai
from aitai.families.family import SPLITS
from aitai.families.jsonl import read_items

ROWS = [{"prompt": f"What is {n} squared, José?", "answer": n * n} for n in range(2, 82)]
CLEAN = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def read(tmp_path, content):
    (tmp_path / "items.jsonl").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return [(item.prompt, item.answer) for item in read_items(tmp_path / "items.jsonl")]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("\n", "\n \n").strip(),
        CLEAN.replace('"prompt"', '"Question"').replace('"answer"', '"id": 7, " ANSWER"'),
        CLEAN + "\ufeff" + CLEAN,
    ],
    ids=["clean", "BOM", "UTF-16", "CRLF", "blank lines", "other keys", "joined to itself"],
)
def test_a_file_as_people_save_it_gives_the_same_items(tmp_path, content):
    assert read(tmp_path, content) == [(row["prompt"], str(row["answer"])) for row in ROWS]


def test_answers_stay_as_they_were_written(tmp_path):
    extra = '{"prompt": "a\u2028b", "answer": 1.10}\n{"prompt": "c", "answer": false}\n'
    assert read(tmp_path, extra + CLEAN)[:2] == [("a\u2028b", "1.10"), ("c", "false")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{oops", "not JSON"),
        ('"text"', "not an object"),
        ('{"prompt": "x"}', "no 'answer' among its keys"),
        ('{"prompt": "x", "answer": null}', "'answer' must be"),
        ('{"prompt": "x", "answer": NaN}', "'answer' must be"),
        ('{"prompt": " ", "answer": 1}', "'prompt' must be"),
        ('{"prompt": "x", "answer": 1, "Answer": 2}', "'answer' is there twice"),
        (json.dumps(ROWS[0] | {"answer": 5}), "line 1 gives another answer"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    with pytest.raises(aitai.UsageError, match=f"line 81: {message}"):
        read(tmp_path, CLEAN + line)


@pytest.mark.parametrize(
    ("content", "message"), [(json.dumps(ROWS), "JSON array"), ("", "0 different")]
)
def test_a_file_that_cannot_make_a_family_writes_nothing(cli, tmp_path, content, message):
    (tmp_path / "items.jsonl").write_text(content)
    done = cli("family", "new", "squares", "--jsonl", "items.jsonl")
    assert done.exit_code == 2 and message in done.stderr
    assert not (tmp_path / "squares").exists()


def test_every_row_is_in_exactly_one_split_whatever_the_seed(tmp_path):
    (tmp_path / "items.jsonl").write_text(CLEAN)
    family = aitai.jsonl_family("squares", "items.jsonl")
    prompts = [
        i.prompt
        for seed, split in enumerate(SPLITS)
        for i in family.items("easy", split, 200, seed)
    ]
    assert sorted(prompts) == sorted(row["prompt"] for row in ROWS)
