"""Plays dev items through an exported folder, and compares its answers with the scorer's."""

import json
import subprocess
import sys
from itertools import islice
from pathlib import Path

from aitai import AitaiError, Frozen, same_answer
from aitai_export.scored import ScoredModel

_DEV_SEED, _DEV_ITEMS_SEARCHED = 1, 100
# In a process of its own, as a user runs it. Nothing of the task's own folder is within reach.
_CHILD = """
import json, sys
sys.path.insert(0, sys.argv[1])
items, output, sys.stdout = json.load(sys.stdin), sys.stdout, sys.stderr
import use
answers = [use.ask(item["prompt"], use.own_tools(item["world"])) or "" for item in items]
print("\\n" + json.dumps(answers), file=output)
"""


class Replay(Frozen):
    items: int
    agreed: int
    """How many got the answer that the scorer got."""

    def __str__(self) -> str:
        return f"It gives the scorer's answer on {self.agreed} of {self.items} dev items."


def replay(folder: Path, scored: ScoredModel) -> Replay | None:
    """None if the run stored no dev item's rollout. Raises if the export is plainly worse."""
    result = scored.run.result(scored.record.id)
    dev = islice(scored.family.stream(scored.record.tier, "dev", _DEV_SEED), _DEV_ITEMS_SEARCHED)
    known = {(item.prompt, item.answer): item for item in reversed(list(dev))}
    played = [e for e in (result.examples if result else ()) if (e.prompt, e.answer) in known]
    if not played:
        return None
    done = subprocess.run(
        [sys.executable, "-B", "-P", "-c", _CHILD, folder.absolute()],
        input=json.dumps([known[e.prompt, e.answer].model_dump(mode="json") for e in played]),
        cwd=folder,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise AitaiError(f"The exported model doesn't run ({cause}). --no-replay writes it anyway.")
    pairs = list(zip(json.loads(done.stdout.splitlines()[-1]), played, strict=True))
    found = Replay(items=len(pairs), agreed=sum(said == e.said for said, e in pairs))
    # The scorer may have had another precision, which changes a near tie now and then.
    lost = sum(same_answer(e.said, e.answer) and said != e.said for said, e in pairs)
    if lost > max(1, found.items / 2):
        raise AitaiError(
            f"The exported model isn't the one that was scored. {found} "
            "--no-replay writes it anyway."
        )
    return found
