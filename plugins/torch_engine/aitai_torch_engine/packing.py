"""Faster float32 products on x86 CPUs, for weights that were published in 16 bits.

Sampling multiplies a few rows by every weight, so it waits for memory. FBGEMM holds the weights as
float16, laid out for its kernel, and still multiplies and adds in float32.
"""

from typing import Any

import torch
from torch import Tensor, nn

from aitai_torch_engine import memory

# Half of float16's smallest step. Within its range, a bfloat16 number is never rounded by more.
_ROUNDING = 2**-25


class PackedLinear(nn.Linear):
    """A frozen linear layer, which computes from a packed copy of its weight."""

    packed: Any

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = _Product.apply(input, self)  # type: ignore[no-untyped-call]
        return output


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, layer: PackedLinear) -> Tensor:
        ctx.layer = layer
        output: Tensor = torch.ops.quantized.linear_dynamic_fp16(input, layer.packed)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0] @ ctx.layer.weight.float(), None


def available() -> bool:
    """Whether torch has FBGEMM for this CPU. It is among operators that torch means to retire."""
    return torch.backends.quantized.engine in ("x86", "fbgemm") and hasattr(
        torch.ops.quantized, "linear_prepack_fp16"
    )


def pack(model: Any) -> None:
    """In a float32 model on the CPU, pack each frozen layer whose weight float16 can hold."""
    if not available() or model.device.type != "cpu" or model.dtype != torch.float32:
        return
    embeddings = model.get_input_embeddings().weight
    for layer in model.modules():
        if type(layer) is not nn.Linear or layer.weight.requires_grad:
            continue
        weight = layer.weight
        half = weight.half()
        if (weight - half).abs_().max() <= _ROUNDING:
            layer.packed = torch.ops.quantized.linear_prepack_fp16(weight, layer.bias)
            layer.__class__ = PackedLinear
            # Only the backward pass reads it now, so the two copies take the room of the old one.
            if weight is not embeddings:
                weight.data = half
                memory.trim()
    memory.release()
