"""The policy gradient that both loops use.

Each batch is sampled from the current weights and used for one update. So the importance ratio
is 1, no clipping or trust-region mask can apply, and the loss is `-advantage * log p`, averaged
over the sampled tokens. The exception is a `stale` batch, from steps that overlap: each token is
then weighted by its importance ratio, as in Tinker's `importance_sampling`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from aitai_torch_engine import memory
from aitai_torch_engine.forward import hidden_states, log_probabilities
from aitai_torch_engine.sampler import Diverged, Sample
from aitai_torch_engine.tree import TokenTree

Weighted = tuple[Sample, float]

# With its activations recomputed, a tree can be this much larger, and a node costs this much more.
_LARGE, _RECOMPUTING = 3, 1.4


class Target(NamedTuple):
    """A sampled token, with the node that predicted it and the distribution that it came from."""

    node: int
    token: int
    temperature: float
    allowed: tuple[int, ...] | None
    stale_logprob: float | None


Pass = tuple[TokenTree, dict[Target, float]]


def backward(
    model: Any, batch: Sequence[Weighted], max_nodes: int, *, stale: bool = False
) -> float:
    """Add the batch's gradient to the model's, and return the loss."""
    tokens = sum(len(sample.tokens) for sample, _ in batch)
    total = 0.0
    useful = [pair for pair in batch if pair[1] and pair[0].tokens]
    for tree, weights in _cheapest(useful, max_nodes, stale):
        # Training mode turns on recomputing activations, which a tree that is too large needs.
        model.train(len(tree) > max_nodes)
        hidden = hidden_states(model, tree, range(len(tree)))
        logprobs_NV = log_probabilities(
            model,
            hidden[[target.node for target in weights]],
            [target.temperature for target in weights],
            [target.allowed for target in weights],
        )
        logprobs_N = logprobs_NV[range(len(weights)), [target.token for target in weights]]
        gains_N = logprobs_N
        if stale:
            gains_N = (logprobs_N - logprobs_N.new_tensor([t.stale_logprob for t in weights])).exp()
        loss = -(gains_N * gains_N.new_tensor(list(weights.values()))).sum() / tokens
        loss.backward()
        total += loss.item()
    model.eval()
    return total


def update(
    model: Any,
    optimizer: torch.optim.Optimizer,
    batch: Sequence[Weighted],
    *,
    max_norm: float,
    max_nodes: int,
    stale: bool = False,
) -> dict[str, float]:
    """One step, and its metrics. A batch with no advantage leaves the weights as they are."""
    if not any(advantage for _, advantage in batch):
        return {"loss": 0.0, "grad_norm": 0.0}
    optimizer.zero_grad()
    with memory.trimming(model):
        loss = backward(model, batch, max_nodes, stale=stale)
    return {"loss": loss, "grad_norm": clip_and_step(optimizer, max_norm)}


def clip_and_step(optimizer: torch.optim.Optimizer, max_norm: float) -> float:
    """Returns the gradient's norm before clipping."""
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    norm = torch.nn.utils.clip_grad_norm_(parameters, max_norm)
    if not norm.isfinite():
        raise Diverged("the gradient is not finite")
    optimizer.step()
    return norm.item()


def _cheapest(batch: Sequence[Weighted], max_nodes: int, stale: bool) -> list[Pass]:
    """Small trees each repeat the shared prompt. Large ones must recompute their activations."""

    def cost(trees: list[Pass]) -> float:
        return sum(len(tree) * (_RECOMPUTING if len(tree) > max_nodes else 1) for tree, _ in trees)

    small = list(_passes(batch, max_nodes, stale))
    if len(small) < 2:
        return small
    return min(small, list(_passes(batch, _LARGE * max_nodes, stale)), key=cost)


def _passes(batch: Sequence[Weighted], max_nodes: int, stale: bool = False) -> Iterator[Pass]:
    """Trees of about `max_nodes`, in which rollouts that agree on a token add their advantages."""
    tree, weights = TokenTree(), defaultdict[Target, float](float)
    # Sorting puts samples with long common prefixes side by side.
    for sample, advantage in sorted(batch, key=lambda pair: pair[0].prompt + pair[0].tokens):
        inputs = sample.prompt + sample.tokens[:-1]
        new = len(inputs) - len(tree.find(inputs))
        # Starting afresh repeats the shared prefix, so it has to save more than that.
        if weights and len(tree) + new > max(max_nodes, 2 * (len(inputs) - new)):
            yield tree, weights
            tree, weights = TokenTree(), defaultdict(float)
        nodes = tree.add(inputs)[len(sample.prompt) - 1 :]
        drawn = zip(nodes, sample.tokens, sample.allowed, sample.logprobs, strict=True)
        for node, token, allowed, logprob in drawn:
            among, then = tuple(allowed) if allowed else None, logprob if stale else None
            weights[Target(node, token, sample.temperature, among, then)] += advantage
    if weights:
        yield tree, weights
