"""What drills are made of. Each public function of a drills' module is one, named as it is."""

from collections.abc import Callable, Iterable
from random import Random

Asked = tuple[str, object]
"""A prompt and its answer."""
Drill = Callable[[Random, int], Asked]

_WORDS = """
    anchor apple arrow badge basket beach bell bird boat book bottle bread brick bridge brush
    button cabin camel candle castle chair cheese clock cloud coat coin comet crown desk doll door
    dragon drum eagle engine farm feather fence field fish flag flower forest fox frog garden gate
    ghost glove grape hammer harbor hat hill honey horse house island jacket jar jungle kettle key
    king kite knife ladder lake lamp leaf lemon lion magnet map mirror monkey moon mouse nail needle
    nest ocean onion orange owl paper pencil piano pillow planet plate pocket queen rabbit radio
    ring river road robot rope salt shadow ship shoe snake spoon star stone sugar table tent tiger
    tower train tree truck uncle valley violin wagon wall whale wheel window wolf yard zebra
"""
WORDS = tuple(_WORDS.split())


def number(rng: Random, digits: int) -> int:
    return rng.randrange(10 ** (digits - 1), 10**digits)


def listed(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))
