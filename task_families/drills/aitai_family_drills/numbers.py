"""Drills on numbers."""

from decimal import Decimal
from random import Random

from aitai_family_drills.material import Asked, listed, number

_PLACES = ("one", "ten", "hundred", "thousand", "ten thousand", "hundred thousand")
_ROMAN = ("", "0", "00", "000", "01", "1", "10", "100", "1000", "02")
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_UNITS = (
    {"km": 3, "m": 0, "cm": -2, "mm": -3},
    {"kg": 3, "g": 0, "mg": -3},
    {"l": 0, "cl": -2, "ml": -3},
)
_COINS = {"quarters": 25, "dimes": 10, "nickels": 5, "pennies": 1}


def add(rng: Random, size: int) -> Asked:
    """Add two numbers."""
    a, b = number(rng, size + 1), number(rng, size + 1)
    return f"What is {a} + {b}?", a + b


def subtract(rng: Random, size: int) -> Asked:
    """Subtract a number from a larger one."""
    b, a = sorted((number(rng, size), number(rng, size)))
    return f"What is {a} - {b}?", a - b


def multiply(rng: Random, size: int) -> Asked:
    """Multiply a number by a digit."""
    a, b = number(rng, size), rng.randint(2, 9)
    return f"What is {a} * {b}?", a * b


def total(rng: Random, size: int) -> Asked:
    """Add up a list of small numbers."""
    values = [rng.randint(1, 19) for _ in range(size + 2)]
    return f"Add up {listed(values)}.", sum(values)


def divide(rng: Random, size: int) -> Asked:
    """Divide a number by a digit. Nothing is left over."""
    a, b = number(rng, size), rng.randint(2, 9)
    return f"What is {a * b} / {b}?", a


def remainder(rng: Random, size: int) -> Asked:
    """Find what is left over when a number is divided by a digit."""
    a, b = number(rng, size), rng.randint(3, 9)
    return f"What is the remainder of {a} divided by {b}?", a % b


def substitute(rng: Random, size: int) -> Asked:
    """Work out a linear expression for a value of x."""
    a, x, b = rng.randint(2, 9), rng.randint(2, 4 * size), rng.randint(1, 10 * size)
    sign = rng.choice("+-")
    return f"What is {a}x {sign} {b} when x = {x}?", a * x + int(f"{sign}{b}")


def digit_sum(rng: Random, size: int) -> Asked:
    """Add up the digits of a number."""
    a = number(rng, size + 1)
    return f"What is the sum of the digits of {a}?", sum(map(int, str(a)))


def rounding(rng: Random, size: int) -> Asked:
    """Round a number to a given place. A half goes up."""
    a, place = number(rng, size + 2), rng.randint(1, 3)
    unit = 10**place
    return f"Round {a} to the nearest {_PLACES[place]}.", (a + unit // 2) // unit * unit


def place_value(rng: Random, size: int) -> Asked:
    """Pick the digit at a given place of a number."""
    a, place = number(rng, size + 3), rng.randrange(size)
    return f"Which digit of {a} is in the {_PLACES[place]}s place?", a // 10**place % 10


def flip_bits(rng: Random, size: int) -> Asked:
    """Turn each 0 into 1, and each 1 into 0."""
    bits = "".join(rng.choices("01", k=rng.randint(2 * size, 4 * size)))
    return f"Flip every bit of {bits}.", bits.translate(str.maketrans("01", "10"))


def from_roman(rng: Random, size: int) -> Asked:
    """Read a Roman numeral."""
    a = rng.randint(1, min(3999, 700 * size))
    return f"Which number is {_roman(a)}?", a


def to_roman(rng: Random, size: int) -> Asked:
    """Write a number as a Roman numeral."""
    a = rng.randint(1, min(3999, 700 * size))
    return f"Write {a} in Roman numerals.", _roman(a)


def from_words(rng: Random, size: int) -> Asked:
    """Read a number that is written in words. Many of its digits are zero."""
    digits = [rng.choice((0, rng.randint(1, 9))) for _ in range(rng.randint(size, size + 2))]
    a = int("".join(map(str, [rng.randint(1, 9), *digits])))
    return f"Write in digits: {_in_words(a)}.", a


def sort_numbers(rng: Random, size: int) -> Asked:
    """Put numbers in order, from the smallest."""
    values = rng.sample(range(1, 100), size + 2)
    return f"Sort {listed(values)}.", listed(sorted(values))


def second_largest(rng: Random, size: int) -> Asked:
    """Pick the second largest number of a list."""
    values = rng.sample(range(1, 100), size + 2)
    return f"Which is the second largest of {listed(values)}?", sorted(values)[-2]


def spread(rng: Random, size: int) -> Asked:
    """Subtract the smallest number of a list from its largest."""
    values = rng.sample(range(1, 50), size + 1)
    return f"What is the range of {listed(values)}?", max(values) - min(values)


def count_above(rng: Random, size: int) -> Asked:
    """Count the numbers of a list that pass a limit."""
    values, limit = rng.sample(range(1, 100), size + 2), rng.randint(20, 80)
    return f"How many of {listed(values)} are above {limit}?", sum(v > limit for v in values)


def metric(rng: Random, size: int) -> Asked:
    """Convert between metric units."""
    units = rng.choice(_UNITS)
    given, wanted = rng.sample(list(units), 2)
    amount = Decimal(number(rng, rng.randint(2, size))).scaleb(-rng.randint(0, 1)).normalize()
    return (
        f"What is {amount:f} {given} in {wanted}?",
        f"{amount.scaleb(units[given] - units[wanted]):f}",
    )


def coins(rng: Random, size: int) -> Asked:
    """Work out what a handful of US coins is worth."""
    held = {coin: rng.randint(2, 4 * size) for coin in rng.sample(list(_COINS), size // 2 + 1)}
    named = " and ".join(f"{count} {coin}" for coin, count in held.items())
    return f"How many cents are {named}?", sum(_COINS[coin] * n for coin, n in held.items())


def _roman(value: int) -> str:
    places = zip(f"{value:04}", ("M", "CDM", "XLC", "IVX"), strict=True)
    return "".join(signs[int(which)] for digit, signs in places for which in _ROMAN[int(digit)])


def _in_words(value: int) -> str:
    for unit, name in ((10**6, "million"), (1000, "thousand"), (100, "hundred")):
        if value >= unit:
            rest = f" {_in_words(value % unit)}" if value % unit else ""
            return f"{_in_words(value // unit)} {name}{rest}"
    if value < 20:
        return _SMALL.split()[value]
    return _TENS.split()[value // 10 - 2] + (f"-{_in_words(value % 10)}" if value % 10 else "")
