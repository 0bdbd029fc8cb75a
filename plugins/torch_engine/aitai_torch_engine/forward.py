"""Runs a transformers model over a token tree, packed as one row with no padding.

Only attention is ours. In shapes, N is the nodes computed, K the nodes attended to, H the heads,
D a head's size and V the vocabulary.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from aitai_torch_engine.tree import TokenTree

ATTENTION = "aitai_tree"


class Cache(Protocol):
    """Gives attention the keys and values of nodes that an earlier pass computed."""

    def store(self, layer: int, nodes_N: Tensor, new_2HND: Tensor, size: int) -> Tensor: ...


class KeyValues:
    """Each layer's keys and values, by node number."""

    def __init__(self) -> None:
        self._layers: dict[int, Tensor] = {}

    def store(self, layer: int, nodes_N: Tensor, new_2HND: Tensor, size: int) -> Tensor:
        """Save the keys and values of some nodes. Returns those of the first `size` nodes."""
        held = self._layers.get(layer, new_2HND[:, :, :0])
        if held.shape[2] < size:
            # Zeros, since a masked NaN would still spoil the weighted sum.
            room = held.new_zeros((*held.shape[:2], size + 512 - held.shape[2], held.shape[3]))
            held = self._layers[layer] = torch.cat([held, room], dim=2)
        held[:, :, nodes_N] = new_2HND
        return held[:, :, :size]

    def renumber(self, old_numbers: Sequence[int]) -> None:
        """Keep only these nodes, numbered from 0 in this order."""
        for layer, held in self._layers.items():
            index = torch.tensor(old_numbers, dtype=torch.long, device=held.device)
            self._layers[layer] = held.index_select(2, index)


def hidden_states(
    model: Any, tree: TokenTree, nodes: Sequence[int], cache: Cache | None = None
) -> Tensor:
    """The last hidden state of each node. Their ancestors are among them or in `cache`."""
    device = model.device
    visible_NK = torch.from_numpy(tree.visible(nodes)).to(device)
    bias_NK = torch.zeros(visible_NK.shape, dtype=model.dtype, device=device)
    bias_NK.masked_fill_(~visible_NK, -torch.inf)
    heads_per_key = model.config.num_attention_heads // model.config.num_key_value_heads
    # Adapters keep float32 weights, and compute in the base model's precision.
    with torch.autocast(device.type, torch.bfloat16, enabled=model.dtype == torch.bfloat16):
        output = model.get_decoder()(
            input_ids=torch.tensor([[tree.tokens[node] for node in nodes]], device=device),
            position_ids=torch.tensor([[tree.depths[node] for node in nodes]], device=device),
            use_cache=False,
            tree_bias=bias_NK.repeat(heads_per_key, 1),
            tree_nodes=torch.tensor(nodes, device=device),
            tree_cache=cache,
        )
    hidden: Tensor = output.last_hidden_state[0]
    return hidden


def log_probabilities(
    model: Any,
    hidden: Tensor,
    temperatures: Sequence[float],
    allowed: Sequence[Sequence[int] | None],
) -> Tensor:
    """The distribution that each next token is drawn from. Sampling and training share it."""
    logits_NV: Tensor = model.get_output_embeddings()(hidden).float()
    if any(temperature not in (0, 1) for temperature in temperatures):
        logits_NV = logits_NV / logits_NV.new_tensor([t or 1 for t in temperatures])[:, None]
    if any(allowed):
        banned_NV = torch.zeros_like(logits_NV, dtype=torch.bool)
        for row, tokens in enumerate(allowed):
            if tokens:
                banned_NV[row] = True
                banned_NV[row, list(tokens)] = False
        logits_NV = logits_NV.masked_fill(banned_NV, -torch.inf)
    return logits_NV.log_softmax(-1)


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    scaling: float,
    tree_bias: Tensor,
    tree_nodes: Tensor,
    tree_cache: Cache | None,
    **_: Any,
) -> tuple[Tensor, None]:
    if tree_cache is not None:
        new, size = torch.cat([key, value]), tree_bias.shape[1]
        key, value = tree_cache.store(module.layer_idx, tree_nodes, new, size).split(1)
    # Heads that share keys become more rows of one head, so that keys are never repeated.
    folded = query.reshape(1, key.shape[1], -1, query.shape[-1])
    if query.is_cpu and query.dtype == torch.bfloat16:
        # The fused kernel gains nothing from bfloat16 on a CPU, and plain products do.
        scores = torch.baddbmm(tree_bias, folded[0], key[0].mT, alpha=scaling)
        output = scores.softmax(-1) @ value[0]
    else:
        output = scaled_dot_product_attention(folded, key, value, tree_bias, scale=scaling)
    return output.reshape(query.shape).transpose(1, 2), None


AttentionInterface.register(ATTENTION, _attend)
