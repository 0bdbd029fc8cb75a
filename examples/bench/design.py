"""The benchmark's design: its candidates, who becomes a member, and which kinds are held out.

All of it was fixed before any candidate was screened, and the split reads no score.
"""

from hashlib import sha256
from typing import Any

VERSION = 1
FEWEST_TRAINING, FEWEST_HELD_OUT = 30, 10

# A candidate is a member if it meets all of these, and some job passes its floor in the screen.
HIDDEN_ITEMS = 100
HIGHEST_FLOOR = 0.6

SCREEN_ITEMS = 64
"""Dev items, so that the screen scores no item that the benchmark does."""

SETTINGS: dict[str, Any] = {
    "job": {
        "models": ["HuggingFaceTB/SmolLM2-135M-Instruct"],
        "stages": ["supervised"],  # The cap would pay for about 150 rollouts, too few for RL.
        "max_tokens": 8_000,
        "max_steps": 400,
        "shared_opening": "once",
    },
    "evaluation": {"seed": VERSION, "items": HIDDEN_ITEMS, "scratch_tokens": 128},
    "rewards": {"job_quality": {"uplift": "room"}},
    "inner_trainers": {"torch": {"dtype": "float32"}},
    "pool": {"workers": 2},  # Two workers with a core each finish more jobs than one with both.
}

# aitai's own families, which have tools.
_OWN = {
    "calc_chain": "sums",
    "dispatch": "actions",
    "ledger": "accounts",
    "multi_hop": "links",
    "string_pipeline": "letters",
    "triage": "rules",
}
# By kind, so that near-twins are on one side. These are all the drills, and those of
# reasoning-gym's tasks that have an oracle, replies of at most 130 tokens and prompts of about 60
# or fewer. With longer prompts, the cap pays for too few items.
_DRILLS = {
    "algebra": "substitute",
    "ciphers": "letter_places next_letters",
    "counting": "count_above count_different count_word",
    "dates": "clock later_date weekday",
    "deduction": "tallest",
    "digits": "digit_sum flip_bits place_value rounding",
    "divisors": "divide remainder",
    "letters": "drop_vowels initials last_letters",
    "numerals": "from_roman from_words to_roman",
    "ordering": "second_largest sort_numbers spread",
    "rewriting": "close_brackets run_lengths",
    "state": "swaps turns walk",
    "sums": "add multiply subtract total",
    "units": "coins metric",
    "word order": "drop_repeats interleave nth_word rotate",
}
_REASONING_GYM = {
    "algebra": "complex_arithmetic simple_equations",
    "chance": "coin_flip",
    "ciphers": "caesar_cipher",
    "dates": "calendar_arithmetic time_intervals",
    "digits": "count_bits",
    "divisors": "count_primes fraction_simplification gcd lcm prime_factorization",
    "induction": "number_sequence",
    "letters": "letter_counting spell_backward",
    "relatives": "aiw family_relationships",
    "sums": "basic_arithmetic chain_sum decimal_arithmetic decimal_chain_sum leg_counting products",
    "word order": "sentence_reordering",
}
KIND_OF = {f"{name}@standard": kind for name, kind in _OWN.items()} | {
    f"{source}:{name}": kind
    for source, kinds in (("drills", _DRILLS), ("reasoning_gym", _REASONING_GYM))
    for kind, names in kinds.items()
    for name in names.split()
}
"""By candidate, as `--family` takes it."""


def held_out_kinds() -> list[str]:
    """`triage`'s, and the first other kind that has tools. Then others, to 1 candidate in 4.

    The order is that of the SHA-256 of each kind's name.
    """
    order = sorted(set(KIND_OF.values()), key=lambda kind: sha256(kind.encode()).digest())
    held = [_OWN["triage"]]
    held.append(next(kind for kind in order if kind in _OWN.values() and kind not in held))
    for kind in order:
        if kind not in held and sum(k in held for k in KIND_OF.values()) < len(KIND_OF) / 4:
            held.append(kind)
    return held


def is_held_out(candidate: str) -> bool:
    return KIND_OF[candidate] in held_out_kinds()
