"""The drills. Their answers are checked from the prompts alone, as a solver would find them."""

import re
from datetime import date, datetime, timedelta
from fractions import Fraction

import pytest

import aitai
from aitai.families.floor import best_shortcut
from aitai_family_drills import DRILLS


def drill(name):
    return aitai.installed().family(f"drills:{name}", aitai.RunSettings())


def numbers(text):
    return [int(each) for each in re.findall(r"\d+", text)]


def words(prompt):
    return re.findall(r"[\w()<>{}\[\]|]+", re.split(r": | of ", prompt)[-1])


def roman(text):
    values = [{"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}[c] for c in text]
    return sum(-v if v < after else v for v, after in zip(values, [*values[1:], 0], strict=True))


def spoken(prompt):
    small = "one two three four five six seven eight nine ten eleven twelve thir fourt fif sixt"
    worth = dict(zip([*small.split(), "sevent", "eighte", "ninet"], range(1, 20), strict=True))
    tens = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
    worth |= dict(zip(tens, range(20, 100, 10), strict=True))
    whole = part = 0
    for word in words(prompt):
        if word in ("thousand", "million"):
            whole, part = whole + part * (1000 if word == "thousand" else 10**6), 0
        elif word == "hundred":
            part *= 100
        else:
            part += worth[max((start for start in worth if word.startswith(start)), key=len)]
    return whole + part


def converted(prompt, answer):
    amount, given, wanted = re.match(r"What is (\S+) (\w+) in (\w+)", prompt).groups()
    size = {"k": 10**6, "": 1000, "c": 10, "m": 1}
    return Fraction(amount) * size[given[:-1]] == Fraction(answer) * size[wanted[:-1]]


def place(prompt):
    names = ["one", "ten", "hundred", "thousand", "ten thousand", "hundred thousand"]
    return 10 ** names.index(re.search(r"(?:nearest|in the) (.*?)(s place)?[.?]", prompt)[1])


def balanced(text):
    while (shorter := re.sub(r"\(\)|\[\]|\{\}|<>", "", text)) != text:
        text = shorter
    return not text


def walked(prompt):
    ways = {"right": 1, "up": 1j, "left": -1, "down": -1j}
    end = sum(ways[way] * int(far) for way, far in re.findall(r"(up|down|left|right) (\d)", prompt))
    return f"{int(end.real)}, {int(end.imag)}"


def turned(prompt):
    ways, turns = {"north": 1j, "east": 1, "south": -1j, "west": -1}, {"right": -1j, "left": 1j}
    way = ways[prompt.split()[1][:-1]]
    for turn in re.findall("right|left|around", prompt):
        way *= turns.get(turn, -1)
    return next(name for name in ways if ways[name] == way)


def swapped(prompt):
    who = prompt.split()[-1][:-1]
    for one, other in re.findall(r"(\w+) and (\w+) swap", prompt)[::-1]:
        who = {one: other, other: one}.get(who, who)
    return re.search(rf"\b{who} has the (\w+)", prompt)[1]


def outermost(prompt):
    facts = re.findall(r"(\w+) is (taller|shorter) than (\w+)", prompt)
    tall, short = zip(*((a, b) if how == "taller" else (b, a) for a, how, b in facts), strict=True)
    [who] = set(tall) - set(short) if "tallest" in prompt else set(short) - set(tall)
    return who


def day(prompt):
    week = [f"{date(2024, 1, n):%A}" for n in range(1, 8)]
    days = numbers(prompt)[0] * (1 if "after" in prompt else -1)
    return f"{date(2024, 1, 1 + week.index(prompt.split()[-1][:-1])) + timedelta(days):%A}"


def later(prompt, form, unit):
    start = datetime.strptime(prompt.split()[-1][:-1], form)
    return f"{start + timedelta(**{unit: numbers(prompt)[0]}):{form}}"


def calculated(prompt):
    return int(eval(prompt.removeprefix("What is ").removesuffix("?")))


CENTS = {"quarters": 25, "dimes": 10, "nickels": 5, "pennies": 1}
SOLVERS = dict.fromkeys(["add", "subtract", "multiply", "divide"], calculated) | {
    "total": lambda p: sum(numbers(p)),
    "remainder": lambda p: numbers(p)[0] % numbers(p)[1],
    "substitute": lambda p: eval(re.sub(r"What is (\d)x(.*) when x = (\d+)\?", r"\1*\3\2", p)),
    "digit_sum": lambda p: sum(map(int, re.findall(r"\d", p))),
    "rounding": lambda p: int(Fraction(numbers(p)[0], place(p)) + Fraction(1, 2)) * place(p),
    "place_value": lambda p: str(numbers(p)[0])[-len(str(place(p)))],
    "flip_bits": lambda p: "".join(str(1 - int(bit)) for bit in re.findall(r"\d", p)),
    "from_roman": lambda p: roman(p.split()[-1][:-1]),
    "from_words": spoken,
    "sort_numbers": lambda p: str(sorted(numbers(p)))[1:-1],
    "second_largest": lambda p: max(set(numbers(p)) - {max(numbers(p))}),
    "spread": lambda p: max(a - b for a in numbers(p) for b in numbers(p)),
    "count_above": lambda p: len([n for n in numbers(p) if n > numbers(p)[-1]]),
    "coins": lambda p: sum(int(n) * CENTS[coin] for n, coin in re.findall(r"(\d+) (\w+)", p)),
    "initials": lambda p: "".join(word[0] for word in words(p)),
    "last_letters": lambda p: "".join(word[-1] for word in words(p)),
    "drop_vowels": lambda p: "".join(c for c in " ".join(words(p)) if c not in "aeiou"),
    "next_letters": lambda p: " ".join(chr(ord(letter) + 1) for letter in words(p)),
    "letter_places": lambda p: str([ord(letter) - 96 for letter in words(p)])[1:-1],
    "count_word": lambda p: words(p).count(p.split()[3]),
    "count_different": lambda p: len(set(words(p))),
    "nth_word": lambda p: words(p)[numbers(p)[0] - 1],
    "rotate": lambda p: " ".join((2 * words(p))[numbers(p)[0] :][: len(words(p))]),
    "drop_repeats": lambda p: " ".join(sorted(set(words(p)), key=words(p).index)),
    "weekday": day,
    "clock": lambda p: later(p, "%H:%M", "minutes"),
    "later_date": lambda p: later(p, "%Y-%m-%d", "days"),
    "turns": turned,
    "walk": walked,
    "swaps": swapped,
    "tallest": outermost,
}
CHECKERS = {name: lambda p, a, solve=solve: a == str(solve(p)) for name, solve in SOLVERS.items()}
CHECKERS |= {
    "to_roman": lambda p, a: [roman(a)] == numbers(p) and not re.search(r"(.)\1{3}", a),
    "metric": converted,
    "interleave": lambda p, a: words(p) == [*a.split()[::2], "|", *a.split()[1::2]],
    "run_lengths": lambda p, a: words(p) == [r[0] for r in a.split() for _ in range(int(r[1:]))],
    "close_brackets": lambda p, a: a != "" and balanced("".join(words(p) + a.split())),
}


@pytest.mark.parametrize("name", sorted(DRILLS))
def test_a_drills_answers_follow_from_its_prompts_and_no_shortcut_finds_most(name):
    family = drill(name)
    for tier, knobs in family.tiers.items():
        items = family.items(tier, "eval", 100)
        assert len(items) == 100
        for item in items:
            assert CHECKERS[name](item.prompt, item.answer), item
            assert aitai.estimate_tokens(family.demonstration(item)) <= knobs.max_tokens + 8
        assert sum(best_shortcut(family, tier, items).values) < 50


def test_a_misspelt_drill_is_named():
    with pytest.raises(aitai.UsageError, match="Did you mean 'subtract'"):
        drill("substract")


def test_a_drill_passes_the_checks_of_any_family():
    aitai.check_family(drill("clock"), n=100, tiers=("easy",)).require()
