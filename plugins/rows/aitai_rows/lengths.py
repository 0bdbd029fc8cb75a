"""How long a reply may be, and how many worked examples are worth their cost.

A family knows no model, and so no tokenizer. Lengths in tokens are estimates that err upwards.
"""

import heapq
import math
import re
from collections.abc import Sequence
from statistics import fmean

from aitai import Tier
from aitai_rows.answers import Answers
from aitai_rows.examples import Example

# Two letters, or any other byte. A space joins the word that follows it.
_TOKEN = re.compile(rb" ?[A-Za-z][a-z]?|.", re.DOTALL)
_MARGIN = 1.2
_AROUND_THE_ANSWER = 8
_LONGEST = 200
_EXAMPLE_CHARACTERS = 1_500


def tier_for(examples: Sequence[Example], answers: Answers) -> Tier:
    replies = {f"{example.working}\n{example.answer}".encode() for example in examples}
    longest = heapq.nlargest(_LONGEST, replies, key=lambda reply: (len(reply), reply))
    tokens = max(len(_TOKEN.findall(reply)) for reply in longest)
    # An example shows an untrained model the form of a reply, and every training step pays for it.
    # It is no use to a model that can't know the labels.
    short = fmean(map(_characters, examples)) <= _EXAMPLE_CHARACTERS
    useful = answers.are_listed or not answers.names
    return Tier(
        max_turns=1,
        max_tokens=math.ceil(tokens * _MARGIN) + _AROUND_THE_ANSWER,
        examples=1 if short and useful else 0,
    )


def _characters(example: Example) -> int:
    return len(example.prompt) + len(example.working) + len(example.answer)
