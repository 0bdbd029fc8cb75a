"""Drills on words, letters and lists."""

import re
from itertools import chain, groupby
from random import Random
from string import ascii_lowercase

from aitai_family_drills.material import WORDS, Asked, listed

_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}


def initials(rng: Random, size: int) -> Asked:
    """Join the first letters of some words."""
    words = rng.sample(WORDS, size + 1)
    return f"Join the first letters of {listed(words)}.", "".join(word[0] for word in words)


def last_letters(rng: Random, size: int) -> Asked:
    """Join the last letters of some words."""
    words = rng.sample(WORDS, size - 1)
    return f"Join the last letters of {listed(words)}.", "".join(word[-1] for word in words)


def drop_vowels(rng: Random, size: int) -> Asked:
    """Write words without a, e, i, o and u."""
    text = " ".join(rng.sample(WORDS, size - 1))
    return f"Remove the vowels: {text}", re.sub("[aeiou]", "", text)


def next_letters(rng: Random, size: int) -> Asked:
    """Replace each letter by the next one of the alphabet."""
    letters = rng.choices(ascii_lowercase[:-1], k=size)
    shifted = (chr(ord(letter) + 1) for letter in letters)
    return f"Shift each letter by one: {' '.join(letters)}", " ".join(shifted)


def letter_places(rng: Random, size: int) -> Asked:
    """Replace each letter by its place in the alphabet."""
    places = rng.choices(range(1, 27), k=size)
    letters = (ascii_lowercase[place - 1] for place in places)
    return f"With a = 1 and z = 26, write as numbers: {listed(letters)}", listed(places)


def count_word(rng: Random, size: int) -> Asked:
    """Count how often a word comes in a list."""
    few = rng.sample(WORDS, 2)
    words = rng.choices(few, k=rng.randint(size + 1, 3 * size))
    return f"How often is {few[0]} in: {' '.join(words)}", words.count(few[0])


def count_different(rng: Random, size: int) -> Asked:
    """Count the different words of a list."""
    words = rng.choices(rng.sample(WORDS, rng.randint(2, 3 * size)), k=2 * size + 1)
    return f"How many different words are in: {' '.join(words)}", len(set(words))


def nth_word(rng: Random, size: int) -> Asked:
    """Pick the word at a given place of a list, counting from 1."""
    words, place = rng.sample(WORDS, 3 * size), rng.randint(1, 3 * size)
    return f"Which is word {place} of: {' '.join(words)}", words[place - 1]


def rotate(rng: Random, size: int) -> Asked:
    """Move some words from the start of a list to its end."""
    words, moved = rng.sample(WORDS, 2 * size), rng.randint(1, size + 1)
    return f"Rotate left by {moved}: {' '.join(words)}", " ".join(words[moved:] + words[:moved])


def interleave(rng: Random, size: int) -> Asked:
    """Merge two lists, taking a word from each in turn."""
    words = rng.sample(WORDS, 2 * rng.randint(size, size + 2))
    first, second = words[: len(words) // 2], words[len(words) // 2 :]
    merged = chain.from_iterable(zip(first, second, strict=True))
    return f"Interleave: {' '.join(first)} | {' '.join(second)}", " ".join(merged)


def drop_repeats(rng: Random, size: int) -> Asked:
    """Keep only the first time that each word comes."""
    words = rng.choices(rng.sample(WORDS, 2 * size), k=2 * size + 2)
    return f"Remove the repeats: {' '.join(words)}", " ".join(dict.fromkeys(words))


def run_lengths(rng: Random, size: int) -> Asked:
    """Write each run of a letter as the letter and its length."""
    letters = [each for each in rng.sample(ascii_lowercase, size) for _ in range(rng.randint(1, 4))]
    runs = (f"{letter}{len(list(run))}" for letter, run in groupby(letters))
    return f"Give the run lengths: {' '.join(letters)}", " ".join(runs)


def close_brackets(rng: Random, size: int) -> Asked:
    """Write the brackets that close all those that are still open."""
    written, still_open = list[str](), list[str]()
    while len(written) < 2 * size or not still_open:
        if still_open and rng.random() < 0.4:
            written.append(_CLOSING[still_open.pop()])
        else:
            still_open.append(rng.choice(list(_CLOSING)))
            written.append(still_open[-1])
    closing = (_CLOSING[bracket] for bracket in reversed(still_open))
    return f"Close the brackets: {' '.join(written)}", " ".join(closing)
