"""The supervised loss and its gradient, with the prompt that a batch shares computed once.

That shared start is the trunk. The rest of each conversation is a branch, and branches go through
the model a few at a time. Each attends to the trunk's keys and values and adds to their gradient,
which goes back through the trunk at the end.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from aitai_torch_engine.forward import hidden_states
from aitai_torch_engine.sampler import Sample
from aitai_torch_engine.tree import TokenTree

Conversation = Sequence[Sample]
"""The assistant's turns, each with the prompt that it follows."""
Targets = Counter[tuple[int, int]]
"""How often each token is to follow each node."""

# On a CPU, torch compiles a kernel for each shape of product. Padding keeps the shapes few.
_NODES_MULTIPLE = 16


class _Recording:
    """Keeps each layer's keys and values as the trunk is computed."""

    def __init__(self) -> None:
        self.layers: dict[int, Tensor] = {}

    def store(self, layer: int, nodes_N: Tensor, new_2HND: Tensor, size: int) -> Tensor:
        self.layers[layer] = new_2HND
        return new_2HND


class _Trunk:
    """Puts the trunk's keys and values before those of some branches."""

    def __init__(self, model: Any, tokens: Sequence[int], max_nodes: int) -> None:
        tree, recording = TokenTree(), _Recording()
        model.train(len(tokens) > max_nodes)  # Training mode recomputes activations.
        hidden_states(model, tree, tree.add(tokens), recording)
        self._computed = list(recording.layers.values())
        self._detached = [each.detach().requires_grad_() for each in self._computed]

    def store(self, layer: int, nodes_N: Tensor, new_2HND: Tensor, size: int) -> Tensor:
        return torch.cat([self._detached[layer], new_2HND], dim=2)

    def backward(self) -> None:
        gradients: list[Any] = [each.grad for each in self._detached]
        torch.autograd.backward(self._computed, gradients)


def backward(model: Any, batch: Sequence[Conversation], max_nodes: int) -> float:
    """Add the gradient of the mean loss over the turns' tokens to the model's. Returns the loss."""
    turns = [turn for conversation in batch for turn in conversation]
    tokens = sum(len(turn.tokens) for turn in turns)
    # A prompt's last token predicts the reply's first, so it belongs to a branch.
    shared = _common_start([turn.prompt[:-1] for turn in turns])
    passes = list(_passes(batch, len(shared) + max_nodes))
    fits_in_one = len(passes) == 1 and len(passes[0][0]) <= max_nodes
    trunk = None if fits_in_one or not shared else _Trunk(model, shared, max_nodes)
    first = len(shared) if trunk else 0

    total = 0.0
    for tree, targets in passes:
        model.train(len(tree) - first > max_nodes)
        while (len(tree) - first) % _NODES_MULTIPLE:
            tree.extend(len(tree) - 1, 0)  # A leaf, which no other node attends to
        hidden = hidden_states(model, tree, range(first, len(tree)), trunk)
        logits_NV = model.get_output_embeddings()(hidden[[node - first for node, _ in targets]])
        wanted_N = torch.tensor([token for _, token in targets], device=logits_NV.device)
        losses_N = functional.cross_entropy(logits_NV.float(), wanted_N, reduction="none")
        loss = (losses_N * losses_N.new_tensor(list(targets.values()))).sum() / tokens
        loss.backward()
        total += loss.item()
    if trunk:
        trunk.backward()
    model.eval()
    return total


def _passes(batch: Sequence[Conversation], max_nodes: int) -> Iterator[tuple[TokenTree, Targets]]:
    """Trees of about `max_nodes`, which hold whole conversations and each start with the trunk."""
    tree, targets = TokenTree(), Targets()
    # Sorting puts conversations with long common prefixes side by side.
    for conversation in sorted(batch, key=lambda turns: _inputs(turns[-1])):
        longest = _inputs(conversation[-1])
        if targets and len(tree) + len(longest) - len(tree.find(longest)) > max_nodes:
            yield tree, targets
            tree, targets = TokenTree(), Targets()
        for turn in conversation:
            nodes = tree.add(_inputs(turn))[len(turn.prompt) - 1 :]
            targets.update(zip(nodes, turn.tokens, strict=True))
    yield tree, targets


def _common_start(sequences: Sequence[Sequence[int]]) -> list[int]:
    columns = zip(*sequences, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]


def _inputs(turn: Sample) -> list[int]:
    return turn.prompt + turn.tokens[:-1]
