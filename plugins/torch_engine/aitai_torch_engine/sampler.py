"""Batched sampling over a prefix tree, which also keeps each conversation's cache across turns."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aitai_torch_engine.forward import KeyValues, hidden_states, log_probabilities
from aitai_torch_engine.tree import ROOT, TokenTree

_CHUNK_NODES = 512
_SLACK_NODES = 256


class Diverged(ArithmeticError):
    """The model's numbers are no longer finite."""


@dataclass
class Sample:
    """One reply: the exact tokens that the model saw and drew."""

    prompt: list[int]
    temperature: float
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    allowed: list[Sequence[int] | None] = field(default_factory=list)
    """For each token, those that it was drawn from, or None for the whole vocabulary."""
    ended: bool = False
    finished: bool = False
    """It ended by itself, and not at a cap."""


@dataclass(frozen=True)
class Draw:
    """What to sample."""

    prompt: list[int]
    temperature: float
    max_tokens: int
    seed: int
    is_finished: Callable[[list[int]], bool]
    allowed_next: Callable[[list[int]], Sequence[int] | None] = lambda tokens: None


@dataclass
class _Row:
    draw: Draw
    sample: Sample
    dice: random.Random
    """Its own, so that a reply doesn't depend on its place in the batch."""
    tip: int
    """The node of its last token."""

    def allowed(self) -> Sequence[int] | None:
        return self.draw.allowed_next(self.sample.tokens)


class Sampler:
    """Replies join and leave the batch at any token, so a long one holds no other up.

    Its cache belongs to one set of weights: make a new sampler after an update.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._tree = TokenTree()
        self._cache = KeyValues()
        self._cached = 0  # Nodes below this number are in the cache.
        self._prune_at = _SLACK_NODES
        self._rows: list[_Row] = []

    def add(self, draw: Draw) -> Sample:
        """Start a reply. Steps fill the sample in, until it has `ended`."""
        sample = Sample(draw.prompt, draw.temperature, ended=draw.max_tokens < 1)
        if not sample.ended:
            tip = self._tree.add(draw.prompt)[-1]
            self._rows.append(_Row(draw, sample, random.Random(draw.seed), tip))
        return sample

    @torch.no_grad()
    def step(self) -> None:
        """Draw one more token for every reply. Those that leave no choice cost no pass."""
        for row in self._rows:
            while not row.sample.ended and (only := row.allowed()) and len(only) == 1:
                row.dice.random()  # A seed's nth number belongs to the nth token.
                self._append(row, only[0], 0.0, only)
        rows = self._rows = [row for row in self._rows if not row.sample.ended]
        if not rows:
            return
        if len(self._tree) > self._prune_at:
            self._prune()
        allowed = [row.allowed() for row in rows]
        temperatures = [row.draw.temperature for row in rows]
        logprobs_NV = log_probabilities(self._model, self._forward(), temperatures, allowed)
        picks = _pick(logprobs_NV, temperatures, [row.dice.random() for row in rows])
        for row, (token, logprob), among in zip(rows, picks, allowed, strict=True):
            self._append(row, token, logprob, among)
        # A draw's callbacks refer to its policy, which would then outlive its episode.
        self._rows = [row for row in rows if not row.sample.ended]

    def _append(self, row: _Row, token: int, logprob: float, among: Sequence[int] | None) -> None:
        sample = row.sample
        sample.tokens.append(token)
        sample.logprobs.append(logprob)
        sample.allowed.append(among)
        sample.finished = row.draw.is_finished(sample.tokens)
        sample.ended = sample.finished or len(sample.tokens) >= row.draw.max_tokens
        if not sample.ended:
            row.tip = self._tree.extend(row.tip, token)

    def _forward(self) -> Tensor:
        """Cache every new node. Returns the hidden state at each row's tip."""
        tips = {row.tip for row in self._rows}
        nodes = sorted(tips.union(range(self._cached, len(self._tree))))
        states: dict[int, Tensor] = {}
        for start in range(0, len(nodes), _CHUNK_NODES):
            chunk = nodes[start : start + _CHUNK_NODES]
            hidden = hidden_states(self._model, self._tree, chunk, self._cache)
            states |= {node: hidden[i] for i, node in enumerate(chunk) if node in tips}
        self._cached = len(self._tree)
        return torch.stack([states[row.tip] for row in self._rows])

    def _prune(self) -> None:
        """Forget the nodes that no reply follows from, since attention pays for every node."""
        old, self._tree = self._tree, TokenTree()
        live = np.flatnonzero(old.visible([row.tip for row in self._rows]).any(axis=0)).tolist()
        new = {ROOT: ROOT}
        for node in live:
            new[node] = self._tree.extend(new[old.parents[node]], old.tokens[node])
        for row in self._rows:
            row.tip = new[row.tip]
        cached = [node for node in live if node < self._cached]
        self._cache.renumber(cached)
        self._cached = len(cached)
        self._prune_at = len(live) + max(_SLACK_NODES, len(live) // 4)


def _pick(
    logprobs_NV: Tensor, temperatures: Sequence[float], uniforms: Sequence[float]
) -> list[tuple[int, float]]:
    """A token from each row, with its log-probability: the likeliest, or one by inverse CDF."""
    best_N, tokens_N = logprobs_NV.max(-1)
    if not best_N.isfinite().all():
        raise Diverged("the model's output is not finite")
    if any(temperatures):
        cumulative_NV = logprobs_NV.exp().cumsum(-1)
        # In (0, total], so that the first token to reach it has a probability above 0.
        target_N1 = (1 - cumulative_NV.new_tensor(uniforms)).clamp(min=1e-9)[:, None]
        drawn_N = torch.searchsorted(cumulative_NV, target_N1 * cumulative_NV[:, -1:])[:, 0]
        tokens_N = torch.where(best_N.new_tensor(temperatures) > 0, drawn_N, tokens_N)
    chosen_N = logprobs_NV.gather(1, tokens_N[:, None])[:, 0]
    return list(zip(tokens_N.tolist(), chosen_N.tolist(), strict=True))
