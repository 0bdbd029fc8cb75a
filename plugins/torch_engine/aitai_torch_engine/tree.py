"""A prefix tree of tokens. Sequences share the nodes of a common prefix, so it's computed once."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

ROOT = -1


class TokenTree:
    """Nodes are numbered as they are added, so a parent always comes before its children."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self.depths: list[int] = []
        self._children: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self.tokens)

    def extend(self, parent: int, token: int) -> int:
        """The node for `token` after `parent`, made if it is new."""
        node = self._children.setdefault((parent, token), len(self.tokens))
        if node == len(self.tokens):
            self.tokens.append(token)
            self.parents.append(parent)
            self.depths.append(0 if parent == ROOT else self.depths[parent] + 1)
        return node

    def add(self, sequence: Iterable[int]) -> list[int]:
        """The node of each token of a sequence."""
        node = ROOT
        return [node := self.extend(node, token) for token in sequence]

    def find(self, sequence: Iterable[int]) -> list[int]:
        """The nodes of the longest prefix that the tree already has."""
        path: list[int] = []
        for token in sequence:
            node = self._children.get((path[-1] if path else ROOT, token))
            if node is None:
                break
            path.append(node)
        return path

    def visible(self, nodes: Sequence[int]) -> NDArray[np.bool_]:
        """For each of `nodes`, a row that marks what it attends to: itself and its ancestors."""
        mask = np.zeros((len(nodes), max(nodes) + 1), dtype=np.bool_)
        parents = np.asarray(self.parents)
        rows, current = np.arange(len(nodes)), np.asarray(nodes)
        while len(rows):
            mask[rows, current] = True
            current = parents[current]
            rows, current = rows[current != ROOT], current[current != ROOT]
        return mask
