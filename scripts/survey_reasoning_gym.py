"""Tries every task of reasoning-gym at its first levels, and writes the plugin's catalogue.

Two processes with different hash seeds make the same items, to find tasks that don't repeat.
"""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import Any

from reasoning_gym import factory

import aitai
from aitai.families.repeatability import fingerprint
from aitai_family_reasoning_gym import catalogue, tasks
from aitai_family_reasoning_gym.catalogue import Level

ITEMS, SECONDS, LEVELS = 16, 4, 4
SHORT_PROMPT = 300


class TooSlow(BaseException):
    """Not an Exception, since some generators catch those and try again."""


def trial(name: str, level: int) -> dict[str, Any]:
    tier = Level(level=level)
    family = tasks.family(name, [tier])
    items = [family.generate(Random(number), tier) for number in range(ITEMS)]
    if family.has_oracle and not all(family.solution(item).correct for item in items):
        return {"fault": "its scorer doesn't give its own answer 1"}
    if any(family.score(item.world, "no idea", item.answer) == 1 for item in items):
        return {"fault": "its scorer gives 1 to nonsense"}
    if len({item.prompt for item in items}) < ITEMS * 3 // 4:
        return {"fault": "it has too few different questions to split"}
    longest = max(aitai.estimate_tokens([aitai.say(item.answer).message]) for item in items)
    caps = {"max_tokens": 2 * longest + 8 if family.has_oracle else 256}
    caps["examples"] = 2 if max(len(item.prompt) for item in items) < SHORT_PROMPT else 1
    return {"items": fingerprint(items), "tier": {"level": level, **caps}}


def trials(name: str) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    seen = []
    for level in range(LEVELS):
        signal.alarm(SECONDS)
        try:
            if (settings := tasks.settings(name, level)) not in seen:
                seen.append(settings)
                found.append(trial(name, level))
        except TooSlow:
            return [
                *found,
                {"fault": f"{ITEMS} items take more than {SECONDS} s to make and score"},
            ]
        except Exception as error:
            found.append({"fault": f"it raises {type(error).__name__}: {error}"})
        finally:
            signal.alarm(0)
        if sum("tier" in each for each in found) == len(catalogue.TIERS):
            break
    return found


def in_a_process(hash_seed: str) -> dict[str, list[dict[str, Any]]]:
    env = os.environ | {"PYTHONHASHSEED": hash_seed}
    output = subprocess.check_output([sys.executable, __file__, "--once"], env=env)
    return dict(json.loads(output.splitlines()[-1]))


def main() -> None:
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(in_a_process, ("1", "2"))
    usable, left_out = {}, {}
    for name in first:
        pairs = [pair for pair in zip(first[name], second[name], strict=False) if "tier" in pair[0]]
        pairs = [(one, other) for one, other in pairs if "tier" in other]
        if any(one != other for one, other in pairs):
            left_out[name] = "another process makes other items from the same seed"
        elif pairs:
            usable[name] = [one["tier"] for one, _ in pairs]
        else:
            left_out[name] = next(e["fault"] for e in (*first[name], *second[name]) if "fault" in e)
    tables = [
        f'"{title}": {{\n' + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in rows.items()) + "\n}"
        for title, rows in (("tasks", usable), ("left_out", left_out))
    ]
    catalogue.FILE.write_text("{" + ",\n".join(tables) + "}\n", encoding="utf-8")
    print(f"{len(usable)} tasks work. Left out: {json.dumps(left_out, indent=1)}")


def too_slow(*_: object) -> None:
    raise TooSlow


if __name__ == "__main__":
    if "--once" in sys.argv:
        signal.signal(signal.SIGALRM, too_slow)
        print("\n" + json.dumps({name: trials(name) for name in sorted(factory.DATASETS)}))
    else:
        main()
