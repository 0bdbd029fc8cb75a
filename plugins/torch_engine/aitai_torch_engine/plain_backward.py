"""The backward pass for any model: whole conversations, padded on the right, in its own forward."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from aitai_torch_engine.loss import Loss


def backward(model: Any, loss: Loss, max_nodes: int) -> None:
    tree = loss.tree
    done: set[int] = set()
    for batch in _batches(tree.leaves, max_nodes):
        width = len(batch[0])
        rows = {
            node: number * width + depth
            for number, path in enumerate(batch)
            for depth, node in enumerate(path)
            if node not in done
        }
        done.update(rows)
        with _recomputing(model) if width > max_nodes else nullcontext():
            sequences = [[tree.tokens[node] for node in path] for path in batch]
            hidden_NE = head_inputs(model, sequences).flatten(0, 1)
        hidden_NE.backward(loss.gradient(hidden_NE, rows, partial(logits, model)))


def head_inputs(model: Any, sequences: Sequence[list[int]]) -> Tensor:
    """What the model gives its last matrix, as BQE. That matrix sees one token's only."""
    width, kept = max(map(len, sequences)), []
    # No token attends to the padding after it.
    padded = torch.tensor([each + [0] * (width - len(each)) for each in sequences])
    tokens_BQ = padded.to(model.device)

    def keep(_: Any, inputs: tuple[Tensor, ...]) -> Tensor:
        kept.append(inputs[0])
        return inputs[0][:, :1]

    with model.get_output_embeddings().register_forward_pre_hook(keep):
        model(input_ids=tokens_BQ, attention_mask=torch.ones_like(tokens_BQ), use_cache=False)
    return kept[0]


def logits(model: Any, hidden_NE: Tensor) -> Tensor:
    """Through the model's own forward, since some scale or cap what their last matrix gives."""
    any_token = torch.zeros((1, 1), dtype=torch.long, device=model.device)
    with model.get_output_embeddings().register_forward_pre_hook(lambda *_: hidden_NE[None]):
        logits_1NV: Tensor = model(input_ids=any_token, use_cache=False).logits
    return logits_1NV[0]


def _batches(paths: Sequence[list[int]], max_nodes: int) -> Iterator[list[list[int]]]:
    left = sorted(paths, key=len, reverse=True)
    while left:
        size = max(1, max_nodes // len(left[0]))
        yield left[:size]
        left = left[size:]


@contextmanager
def _recomputing(model: Any) -> Iterator[None]:
    """transformers' own switch needs training mode, which would also turn dropout on."""
    layers = [each for each in model.modules() if isinstance(each, GradientCheckpointingLayer)]
    for layer in layers:
        layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward
