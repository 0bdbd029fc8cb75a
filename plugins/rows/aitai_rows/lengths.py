"""How long a reply may be, and whether a worked example is worth its cost."""

from collections.abc import Sequence
from statistics import fmean

from aitai import Tier
from aitai_rows.examples import Example

_END_TOKENS = 2
_EXAMPLE_BYTES = 1_500


def tier_for(examples: Sequence[Example]) -> Tier:
    # A family knows no tokenizer, but none needs more than a token for each byte.
    replies = [len(f"{e.working}\nAnswer: {e.answer}".encode()) for e in examples]
    # An example shows an untrained model the form of a reply, and every training step pays for it.
    # Without one, that model writes on to the cap, which makes its scoring slow.
    short = fmean(replies) + fmean(len(e.prompt.encode()) for e in examples) <= _EXAMPLE_BYTES
    return Tier(max_turns=1, max_tokens=max(replies) + _END_TOKENS, examples=int(short))
