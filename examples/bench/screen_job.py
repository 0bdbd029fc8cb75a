"""The screen's job for a candidate that bare answers are unlikely to teach. It is model-written.

Each public function is named after a candidate, and gives the working for one of its prompts.
"""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

CANDIDATE = ""  # The screen sets it.

DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
COMPASS = ("north", "east", "south", "west")
ROMAN = "(M*)(CM|CD|D?C*)(XC|XL|L?X*)(IX|IV|V?I*)"


def demonstrations(task: Any) -> Iterator[Any]:
    for item in task.train:
        working = ", ".join(globals()[CANDIDATE](item.prompt, item.answer))
        yield {"prompt": item.prompt, "completion": f"{working}\nAnswer: {item.answer}"}


def _numbers(text: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", text)]


def _words(prompt: str) -> list[str]:
    return prompt.rpartition(": ")[2].split()


def _places(number: object) -> list[int]:
    return [int(digit) * 10**place for place, digit in enumerate(str(number)[::-1])][::-1]


def _sums(values: list[int]) -> list[str]:
    return [f"{a}+{b}={a + b}" for a, b in zip(accumulate(values), values[1:], strict=False)]


def _long_division(a: int, b: int) -> Iterator[str]:
    rest = 0
    for digit in str(a):
        part = 10 * rest + int(digit)
        rest = part % b
        yield f"{part}={b}*{part // b}+{rest}"


def subtract(prompt: str, answer: str) -> Iterator[str]:
    a, b = _numbers(prompt)
    for part in _places(b):
        yield f"{a}-{part}={(a := a - part)}"


def total(prompt: str, answer: str) -> list[str]:
    return _sums(_numbers(prompt))


def digit_sum(prompt: str, answer: str) -> list[str]:
    return _sums([int(digit) for digit in re.findall(r"\d", prompt)])


def divide(prompt: str, answer: str) -> Iterator[str]:
    return _long_division(*_numbers(prompt))


def remainder(prompt: str, answer: str) -> Iterator[str]:
    return _long_division(*_numbers(prompt))


def substitute(prompt: str, answer: str) -> list[str]:
    a, b, x = _numbers(prompt)
    return [f"{a}*{x}={a * x}", f"{a * x}{'+' if '+' in prompt else '-'}{b}={answer}"]


def place_value(prompt: str, answer: str) -> list[str]:
    digits = re.findall(r"\d", prompt)[-3:]
    return [f"{''.join(digits)}: hundreds {digits[0]} tens {digits[1]} ones {digits[2]}"]


def from_roman(prompt: str, answer: str) -> list[str]:
    found = re.fullmatch(ROMAN, prompt.split()[-1][:-1])
    parts = filter(None, found.groups() if found else ())
    return [
        f"{' '.join(p)} = {v}" for p, v in zip(parts, filter(None, _places(answer)), strict=True)
    ]


def to_roman(prompt: str, answer: str) -> list[str]:
    found, values = re.fullmatch(ROMAN, answer), filter(None, _places(*_numbers(prompt)))
    parts = filter(None, found.groups() if found else ())
    return [f"{value} {part}" for value, part in zip(values, parts, strict=True)]


def second_largest(prompt: str, answer: str) -> list[str]:
    return [f"largest {max(_numbers(prompt))}", f"then {answer}"]


def spread(prompt: str, answer: str) -> list[str]:
    return [f"{max(_numbers(prompt))}-{min(_numbers(prompt))}"]


def count_above(prompt: str, answer: str) -> Iterator[str]:
    *values, limit = _numbers(prompt)
    counts = accumulate(int(value > limit) for value in values)
    for value, count in zip(values, counts, strict=True):
        yield f"{value}>{limit} {'yes' if value > limit else 'no'} {count}"


def count_word(prompt: str, answer: str) -> Iterator[str]:
    wanted, count = prompt.split()[3], 0
    for word in _words(prompt):
        yield f"{word} {(count := count + 1)}" if word == wanted else word


def count_different(prompt: str, answer: str) -> list[str]:
    return [f"{n} {word}" for n, word in enumerate(dict.fromkeys(_words(prompt)), 1)]


def count_bits(prompt: str, answer: str) -> Iterator[str]:
    rest, count = _numbers(prompt)[-1], 0
    while rest:
        power, count = 1 << rest.bit_length() - 1, count + 1
        yield f"{count}: {rest}-{power}={(rest := rest - power)}"


def coins(prompt: str, answer: str) -> list[str]:
    worth = {"quarters": 25, "dimes": 10, "nickels": 5, "pennies": 1}
    held = [(int(count), coin) for count, coin in re.findall(r"(\d+) (\w+)", prompt)]
    products = [f"{coin} {count}*{worth[coin]}={count * worth[coin]}" for count, coin in held]
    return products + _sums([count * worth[coin] for count, coin in held])


def initials(prompt: str, answer: str) -> list[str]:
    return [f"{word} {word[0]}" for word in re.findall(r"\w+", prompt.partition(" of ")[2])]


def last_letters(prompt: str, answer: str) -> list[str]:
    return [f"{word} {word[-1]}" for word in re.findall(r"\w+", prompt.partition(" of ")[2])]


def next_letters(prompt: str, answer: str) -> list[str]:
    return [f"{a} {b}" for a, b in zip(_words(prompt), answer.split(), strict=True)]


def spell_backward(prompt: str, answer: str) -> list[str]:
    return [" ".join(answer[::-1]), " ".join(answer)]


def nth_word(prompt: str, answer: str) -> list[str]:
    return [f"{n} {word}" for n, word in enumerate(_words(prompt)[: _numbers(prompt)[0]], 1)]


def rotate(prompt: str, answer: str) -> list[str]:
    return nth_word(prompt, answer)


def weekday(prompt: str, answer: str) -> list[str]:
    [days], start = _numbers(prompt), DAYS.index(prompt.split()[-1][:-1])
    sign = 1 if "after" in prompt else -1
    passed = (f"{n} {DAYS[(start + sign * n) % 7]}" for n in range(days % 7 + 1))
    return [f"{days}={days - days % 7}+{days % 7}", *passed]


def clock(prompt: str, answer: str) -> list[str]:
    later, _, minute = _numbers(prompt)
    end = minute + later
    return [f"{minute}+{later}={end}", f"{end}-60={end - 60}" if end >= 60 else "same hour"]


def turns(prompt: str, answer: str) -> Iterator[str]:
    way = COMPASS.index(prompt.split()[1][:-1])
    for turn in re.findall("right|around|left", prompt):
        before, way = way, (way + 1 + ["right", "around", "left"].index(turn)) % 4
        yield f"{COMPASS[before]} {turn} {COMPASS[way]}"


def walk(prompt: str, answer: str) -> Iterator[str]:
    at = {"x": 0, "y": 0}
    for way, far in re.findall(r"(up|down|left|right) (\d)", prompt):
        axis, sign = "y" if way in ("up", "down") else "x", "+" if way in ("up", "right") else "-"
        before, at[axis] = at[axis], at[axis] + int(sign + far)
        yield f"{way} {axis} {before}{sign}{far}={at[axis]}"
    yield f"x {at['x']} y {at['y']}"


def swaps(prompt: str, answer: str) -> Iterator[str]:
    who = prompt.split()[-1][:-1]
    for pair in reversed(re.findall(r"(\w+) and (\w+) swap", prompt)):
        before, who = who, pair[1 - pair.index(who)] if who in pair else who
        yield f"{' and '.join(pair)}: {before} to {who}"
    yield f"{who} has the {answer}"
