"""Parts for families that each break one rule."""

import random

from aitai import Item
from aitai_family_multi_hop import generate


def changed(item, **fields):
    return Item(**item.model_dump() | fields)


def leaks(rng, tier):
    item = generate(rng, tier)
    filler = "so " * rng.randrange(30)
    return changed(item, prompt=f"{filler}{item.prompt} Hint {item.answer} {filler[::2]}")


def lopsided(rng, tier):
    item = generate(rng, tier)
    return changed(item, answer="tea") if rng.random() < 0.5 else item


def orders_by_hash(rng, tier):
    item = generate(rng, tier)
    return changed(item, prompt=item.prompt + " ".join({*"abcdefgh"}))


def ignores_rng(rng, tier):
    return generate(random.Random(), tier)


def has_few_items(rng, tier):
    return generate(random.Random(rng.randrange(1000)), tier)


def has_one_prompt(rng, tier):
    return changed(generate(rng, tier), prompt="Go.")


def has_number_keys(rng, tier):
    item = generate(rng, tier)
    return changed(item, world=item.world | {"extra": {1: 2}})


def get(world, person: str, field: str):
    return world["people"][person][field]
