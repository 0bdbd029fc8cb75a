"""Deals examples into splits. It depends on their text alone: not on a seed, nor on their order."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

from aitai import Split
from aitai_rows.examples import Example
from aitai_rows.metrics import plain

# Each held-out split's share of the prompts, and the most that it takes. The rest train.
_HELD_OUT: Mapping[Split, tuple[float, int]] = {
    "sealed": (0.15, 2_000),
    "eval": (0.10, 1_000),
    "dev": (0.03, 200),
}


def likeness(prompt: str) -> str:
    """The same for prompts that differ only in case, spacing, style of quotes or a full stop."""
    return plain(prompt).replace(" ", "")


def deal(
    examples: Sequence[Example], *, by_class: bool, with_sealed: bool
) -> dict[Split, list[Example]]:
    """Alike prompts stay together. `by_class`, each split has each class's share to within a row
    or two, and every class has a row that trains."""
    alike: dict[bytes, list[Example]] = defaultdict(list)
    for example in examples:
        alike[hashlib.sha256(likeness(example.prompt).encode()).digest()].append(example)
    classes: dict[str, list[list[Example]]] = defaultdict(list)
    for digest in sorted(alike):
        group = sorted(alike[digest], key=lambda example: example.prompt)
        classes[group[0].answer if by_class else ""].append(group)

    wanted = _sizes(len(alike), with_sealed)
    dealt: dict[Split, list[Example]] = {split: [] for split in wanted}
    groups = dict.fromkeys(wanted, 0)
    seen = 0
    # Rare classes go first, so that common ones can make up for what they must keep in train.
    for label in sorted(classes, key=lambda label: (len(classes[label]), label)):
        for place, group in enumerate(classes[label]):
            seen += 1
            owed = {split: wanted[split] * seen / len(alike) - groups[split] for split in wanted}
            split = max(owed, key=owed.__getitem__) if place else "train"
            dealt[split] += group
            groups[split] += 1
    return dealt


def _sizes(prompts: int, with_sealed: bool) -> dict[Split, int]:
    sizes: dict[Split, int] = {
        split: min(most, max(1, round(share * prompts)))
        for split, (share, most) in _HELD_OUT.items()
        if with_sealed or split != "sealed"
    }
    sizes["train"] = prompts - sum(sizes.values())
    return sizes
