"""Guesses a reply's next tokens from what has followed the same ones before.

A pass through the model costs much the same for a few tokens as for one. So guesses ride along,
and each that is then drawn saves a pass. Every token is still drawn from the model, with the same
random number, so guesses change no reply.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

_LONGEST_CONTEXT = 3
_PASSAGE = 8  # Rollouts repeat each other, so a passage of this many tokens is counted once.
_MOST_PASSAGES = 200_000
_TOKENS_FOR_A_PASS = 20  # About how many more tokens cost as much as one more pass.

Evidence = tuple[int, int, bool]
"""The context's length, how often the guess followed it (up to 3), and whether always."""


class Lookahead:
    def __init__(self, most: int) -> None:
        self._most = most
        self._passages: set[tuple[int, ...]] = set()
        self._followers: dict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
        self._tries: Counter[Evidence] = Counter()
        self._hits: Counter[Evidence] = Counter()

    def read(self, prompt: Sequence[int]) -> None:
        for end in range(2, len(prompt) + 1) if self._most else ():
            self._count(tuple(prompt[max(0, end - _PASSAGE) : end]))

    def note_drawn(self, tokens: Sequence[int]) -> None:
        """Also learns how often a guess on such evidence would have been right."""
        if self._most:
            passage = tuple(tokens[-_PASSAGE:])
            if guessed := self._next(passage[:-1]):
                self._tries[guessed[1]] += 1
                self._hits[guessed[1]] += guessed[0] == passage[-1]
            self._count(passage)

    def guess(self, tokens: Sequence[int], replies: int, room: int) -> list[int]:
        """Those that are likely to pay, in a pass that this many replies share."""
        known = tuple(tokens[-_LONGEST_CONTEXT:])
        guesses: list[int] = []
        chance = 1.0
        while len(guesses) < min(self._most, room) and (guessed := self._next((*known, *guesses))):
            token, evidence = guessed
            chance *= (self._hits[evidence] + 1) / (self._tries[evidence] + 2)
            if chance * _TOKENS_FOR_A_PASS < (1 - chance) * replies:
                break
            guesses.append(token)
        return guesses

    def _next(self, tokens: tuple[int, ...]) -> tuple[int, Evidence] | None:
        for length in range(min(_LONGEST_CONTEXT, len(tokens)), 0, -1):
            if followers := self._followers.get(tokens[-length:]):
                [(token, count)] = followers.most_common(1)
                return token, (length, min(count, 3), len(followers) == 1)
        return None

    def _count(self, passage: tuple[int, ...]) -> None:
        if len(self._passages) > _MOST_PASSAGES:
            self._passages.clear()
            self._followers.clear()
        if passage not in self._passages:
            self._passages.add(passage)
            for length in range(1, min(_LONGEST_CONTEXT + 1, len(passage))):
                self._followers[passage[-length - 1 : -1]][passage[-1]] += 1
