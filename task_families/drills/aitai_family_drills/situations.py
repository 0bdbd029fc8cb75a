"""Drills on time, and on small situations that change step by step."""

from datetime import date, timedelta
from itertools import pairwise
from random import Random

from aitai import FIRST_NAMES
from aitai_family_drills.material import WORDS, Asked, listed

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_COMPASS = ("north", "east", "south", "west")
_QUARTERS = {"right": 1, "around": 2, "left": 3}
_STEPS = {"up": (0, 1), "down": (0, -1), "left": (-1, 0), "right": (1, 0)}


def weekday(rng: Random, size: int) -> Asked:
    """Count days forward or back from a day of the week."""
    start, days = rng.randrange(7), rng.randint(2, 15 * size)
    way, sign = rng.choice((("after", 1), ("before", -1)))
    return f"Which day is {days} days {way} {_DAYS[start]}?", _DAYS[(start + sign * days) % 7]


def clock(rng: Random, size: int) -> Asked:
    """Add minutes to a time on a 24-hour clock."""
    start, minutes = rng.randrange(24 * 60), rng.randint(2, 20 * size)
    return f"What time is {minutes} minutes after {_time(start)}?", _time(start + minutes)


def later_date(rng: Random, size: int) -> Asked:
    """Add days to a date."""
    start, days = date(1990, 1, 1) + timedelta(rng.randrange(15_000)), rng.randint(2, 7 * size)
    return f"Which date is {days} days after {start}?", start + timedelta(days)


def turns(rng: Random, size: int) -> Asked:
    """Follow some turns, and name the compass direction at their end."""
    start, made = rng.randrange(4), rng.choices(list(_QUARTERS), k=rng.randint(size, size + 2))
    end = _COMPASS[(start + sum(_QUARTERS[turn] for turn in made)) % 4]
    return f"Face {_COMPASS[start]}. Turn {listed(made)}. Which way do you face?", end


def walk(rng: Random, size: int) -> Asked:
    """Follow some moves on a grid, and give x and y at their end."""
    moves = [(rng.choice(list(_STEPS)), rng.randint(1, 5)) for _ in range(size)]
    x, y = (sum(_STEPS[way][axis] * far for way, far in moves) for axis in (0, 1))
    said = listed(f"{way} {far}" for way, far in moves)
    return f"From 0, 0 go {said}. Where are you?", f"{x}, {y}"


def swaps(rng: Random, size: int) -> Asked:
    """Follow things that people swap, and say what one of them has at the end."""
    names = rng.sample(FIRST_NAMES, 3)
    has = dict(zip(names, rng.sample(WORDS, 3), strict=True))
    story = [f"{listed(f'{name} has the {thing}' for name, thing in has.items())}."]
    for _ in range(size - 1):
        one, other = rng.sample(names, 2)
        has[one], has[other] = has[other], has[one]
        story.append(f"{one} and {other} swap.")
    asked = rng.choice(names)
    return f"{' '.join(story)} What has {asked}?", has[asked]


def tallest(rng: Random, size: int) -> Asked:
    """Find the tallest or the shortest person from comparisons of pairs."""
    names = rng.sample(FIRST_NAMES, size + 1)
    facts = [
        rng.choice((f"{a} is taller than {b}.", f"{b} is shorter than {a}."))
        for a, b in pairwise(names)
    ]
    rng.shuffle(facts)
    asked, who = rng.choice((("tallest", names[0]), ("shortest", names[-1])))
    return f"{' '.join(facts)} Who is {asked}?", who


def _time(minutes: int) -> str:
    return f"{minutes // 60 % 24:02}:{minutes % 60:02}"
