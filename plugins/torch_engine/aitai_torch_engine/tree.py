"""A prefix tree of tokens. Sequences share the nodes of a common prefix, so it's computed once."""

from collections.abc import Sequence
from itertools import compress, count
from operator import ne


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = compress(count(), map(ne, first, second))
    return next(differences, min(len(first), len(second)))


class TokenTree:
    """Nodes are numbered depth first, so a node's descendants are those up to its `end`."""

    def __init__(self, sequences: Sequence[list[int]]) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.paths: list[list[int]] = [[] for _ in sequences]
        """The node of each token of each sequence."""
        self.leaves: list[list[int]] = []
        """The paths that no other goes on from, in order."""
        path: list[int] = []
        last: list[int] = []
        for index in sorted(range(len(sequences)), key=sequences.__getitem__):
            sequence, first = sequences[index], len(self.tokens)
            kept = common_length(last, sequence)
            self.tokens += sequence[kept:]
            self.depths += range(kept, len(sequence))
            if self.leaves and kept == len(last):
                self.leaves.pop()
            path, last = [*path[:kept], *range(first, len(self.tokens))], sequence
            self.paths[index] = path
            self.leaves.append(path)
        self.ends = [0] * len(self.tokens)
        for leaf in self.leaves:
            for node in leaf:
                self.ends[node] = leaf[-1] + 1

    def __len__(self) -> int:
        return len(self.tokens)

    def ancestors(self, node: int) -> list[int]:
        """From the first token's node down to its parent."""
        return next(leaf for leaf in self.leaves if leaf[-1] >= node)[: self.depths[node]]
