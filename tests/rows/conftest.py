import csv
import io
import json

import pytest

import aitai
from aitai_rows import read_task


@pytest.fixture
def write(tmp_path):
    """Saves bytes, text or a list of dicts, in the format that the name says."""

    def write(content, name="rows.csv"):
        if isinstance(content, list) and name.endswith(".csv"):
            text = io.StringIO()
            writer = csv.DictWriter(text, list(content[0]))
            writer.writeheader()
            writer.writerows(content)
            content = text.getvalue()
        elif isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.fixture
def read(write):
    def read(content, name="rows.csv", **task):
        return read_task(write(content, name), "rows", aitai.TaskSettings(**task))

    return read


@pytest.fixture
def pairs():
    """All of a family's prompts, with their answers."""
    return lambda family: {i.prompt: i.answer for part in family.splits.values() for i in part}
