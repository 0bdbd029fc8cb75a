"""Batched sampling over a prefix tree, which also keeps each conversation's cache across turns."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from aitai_torch_engine.forward import KeyValues, hidden_states, log_probabilities
from aitai_torch_engine.tree import TokenTree

_PREFILL_NODES = 512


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
    finished: bool = False


@dataclass(frozen=True)
class Draw:
    """What to sample."""

    prompt: list[int]
    temperature: float
    max_tokens: int
    seed: int
    is_finished: Callable[[list[int]], bool]
    allowed_next: Callable[[list[int]], Sequence[int] | None] = lambda tokens: None


class Sampler:
    """Its cache belongs to one set of weights: make a new sampler after an update."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._tree = TokenTree()
        self._cache = KeyValues()

    @torch.no_grad()
    def sample(self, draws: Sequence[Draw]) -> list[Sample]:
        samples = [Sample(draw.prompt, draw.temperature) for draw in draws]
        rows = [row for row, draw in enumerate(draws) if draw.max_tokens > 0]
        # A generator for each row, so that a reply doesn't depend on its place in the batch.
        dice = [random.Random(draw.seed) for draw in draws]
        tips = dict(zip(rows, self._prefill([draws[row].prompt for row in rows]), strict=True))
        while tips:
            allowed = [draws[row].allowed_next(samples[row].tokens) for row in tips]
            temperatures = [draws[row].temperature for row in tips]
            hidden = self._forward(list(tips.values()))
            logprobs_NV = log_probabilities(self._model, hidden, temperatures, allowed)
            picks = _pick(logprobs_NV, temperatures, [dice[row].random() for row in tips])
            for row, (token, logprob), among in zip(list(tips), picks, allowed, strict=True):
                sample = samples[row]
                sample.tokens.append(token)
                sample.logprobs.append(logprob)
                sample.allowed.append(among)
                sample.finished = draws[row].is_finished(sample.tokens)
                if sample.finished or len(sample.tokens) >= draws[row].max_tokens:
                    del tips[row]
                else:
                    tips[row] = self._tree.extend(tips[row], token)
        return samples

    def _prefill(self, prompts: Sequence[list[int]]) -> list[int]:
        """Cache all but each prompt's last token, dropping what no prompt uses. Returns those."""
        old, tree = self._tree, TokenTree()
        kept: dict[int, int] = {}
        for prompt in prompts:
            path = old.find(prompt[:-1])
            kept.update(zip(tree.add(prompt[: len(path)]), path, strict=True))
        self._cache.renumber([kept[node] for node in range(len(tree))])
        self._tree = tree
        for prompt in prompts:
            tree.add(prompt[:-1])
        for start in range(len(kept), len(tree), _PREFILL_NODES):
            self._forward(range(start, min(start + _PREFILL_NODES, len(tree))))
        return [tree.add(prompt)[-1] for prompt in prompts]

    def _forward(self, nodes: Sequence[int]) -> Tensor:
        places = {node: place for place, node in enumerate(dict.fromkeys(nodes))}
        hidden = hidden_states(self._model, self._tree, list(places), self._cache)
        return hidden[[places[node] for node in nodes]]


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
