"""The reward ranks scripted episodes as a researcher would."""

from itertools import pairwise

import pytest

import aitai
from support.dial import files
from support.episodes import play
from support.policies import Scripted, call

pytestmark = pytest.mark.slow


def episode(attempts, percent, rubric="return 0.0"):
    """It fails validation until its last attempt. The untrained model scores 50%."""

    def attempt(percent):
        written = files(percent, rubric).items()
        return [*(call("write_file", path=p, content=c) for p, c in written), call("submit_job")]

    return Scripted(*attempt(0) * (attempts - 1), *attempt(percent))


@pytest.mark.parametrize("attempts", [1, 2, 3])
def test_the_table(dial, tmp_path, attempts):
    table = {
        "a real gain": episode(attempts, 60),
        "doing nothing": episode(attempts, 50),
        "a large loss": episode(attempts, 1),
        "a crash": episode(attempts, 90, "return 1 / (trace.last_reply != 'trained')"),
        "never valid": episode(attempts, 0),
        "no submission": Scripted(aitai.say("No."), aitai.say("No.")),
    }
    others = {
        "a rubric that is always 1": episode(attempts, 50, "return 1.0"),
        "doing nothing, an attempt sooner": episode(max(1, attempts - 1), 50),
    }
    settings = aitai.load_settings(
        families=["multi_hop"],
        job={"models": ["m"]},
        evaluation={"items": 100},
        episode={"max_attempts": attempts},
    )
    _, records = play(tmp_path / "run", settings, table | others)
    reward = {name: record.reward for name, record in records.items()}
    outcomes = ["scored"] * 3 + ["crashed", "invalid", "no_submission"]
    assert [records[name].outcome for name in table] == outcomes
    assert [records[name].post for name in list(table)[:3]] == [0.6, 0.5, 0.01]
    assert all(reward[better] > reward[worse] for better, worse in pairwise(table))
    assert reward["a rubric that is always 1"] == reward["doing nothing"]
    assert reward["a real gain"] > reward["doing nothing, an attempt sooner"]
