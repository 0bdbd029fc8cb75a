"""The loss of both stages and both loops: `-weight * log p`, averaged over a batch's tokens.

Its logits are computed a few rows at a time, since one row is as long as the vocabulary.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from aitai_torch_engine.samples import Sample, log_probabilities
from aitai_torch_engine.tree import TokenTree

Weighted = tuple[Sample, float]


class Target(NamedTuple):
    """A sampled token, with the node that predicted it and the distribution that it came from."""

    node: int
    token: int
    temperature: float
    allowed: tuple[int, ...] | None
    stale_logprob: float | None


class Loss:
    """Samples that agree on a token add their weights. One with no weight is never computed."""

    def __init__(self, batch: Sequence[Weighted], logit_rows: int, *, stale: bool = False) -> None:
        useful = [(sample, weight) for sample, weight in batch if weight and sample.tokens]
        self.tree = TokenTree([sample.prompt + sample.tokens[:-1] for sample, _ in useful])
        self.total = 0.0
        """Of the nodes whose gradient has been asked for."""
        self.weights: dict[int, dict[Target, float]] = defaultdict(lambda: defaultdict(float))
        """By node."""
        self._logit_rows, self._stale = logit_rows, stale
        tokens = sum(len(sample.tokens) for sample, _ in batch)
        for (sample, weight), path in zip(useful, self.tree.paths, strict=True):
            nodes = path[len(sample.prompt) - 1 :]
            drawn = zip(nodes, sample.tokens, sample.allowed, sample.logprobs, strict=True)
            for node, token, allowed, logprob in drawn:
                among, then = tuple(allowed) if allowed else None, logprob if stale else None
                target = Target(node, token, sample.temperature, among, then)
                self.weights[node][target] += weight / tokens

    def gradient(
        self, hidden_NE: Tensor, rows: Mapping[int, int], head: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """That of the hidden states, from the tokens that follow the nodes in `rows`."""
        gradient_NE = torch.zeros_like(hidden_NE)
        targets = [target for node in rows for target in self.weights.get(node, ())]
        for start in range(0, len(targets), self._logit_rows):
            some = targets[start : start + self._logit_rows]
            rows_R = torch.tensor([rows[target.node] for target in some], device=hidden_NE.device)
            inputs_RE = hidden_NE.detach()[rows_R].requires_grad_()
            loss = self._of(head(inputs_RE), some)
            gradient_NE.index_put_((rows_R,), torch.autograd.grad(loss, inputs_RE)[0], True)
            self.total += loss.item()
        return gradient_NE

    def _of(self, logits_RV: Tensor, targets: Sequence[Target]) -> Tensor:
        temperatures = [target.temperature for target in targets]
        logprobs_RV = log_probabilities(logits_RV, temperatures, [t.allowed for t in targets])
        tokens_R1 = torch.tensor([[target.token] for target in targets], device=logits_RV.device)
        gains_R = logprobs_RV.gather(1, tokens_R1)[:, 0]
        if self._stale:
            gains_R = (gains_R - gains_R.new_tensor([t.stale_logprob for t in targets])).exp()
        return -(gains_R * gains_R.new_tensor([self.weights[t.node][t] for t in targets])).sum()
