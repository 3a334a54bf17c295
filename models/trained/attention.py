"""Stick-breaking attention (Tan et al., 2024).

A query walks back from itself, and each key takes the share sigmoid(score) of the attention that is left.
The latest match wins however far back it lies, so nothing depends on positions or on the trained length.
"""

from typing import Any

import torch
from torch import Tensor

_NEVER = -1e4
_BLOCK = 48  # queries at a time: skips most of the masked half, and the scores stay in the CPU's cache


def attend(queries: Tensor, keys: Tensor, values: Tensor, window: int) -> Tensor:
    """All three are [rows, time, width] with the newest position first. `keys` may reach further back."""
    attended: Tensor = _StickBreaking.apply(queries, keys, values, window)  # type: ignore[no-untyped-call]
    return attended


class _StickBreaking(torch.autograd.Function):
    """Written out because autograd's gradient of a cumulative product is several times slower."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, window: int) -> Tensor:
        future = queries.new_full((_BLOCK, _BLOCK), _NEVER).tril_(-1)
        too_old = _NEVER - future
        outputs, kept = [], []
        for first in range(0, queries.shape[1], _BLOCK):
            block, reach = queries[:, first : first + _BLOCK], slice(first, first + _BLOCK + window - 1)
            count = block.shape[1]
            scores = block @ keys[:, reach].mT
            scores[:, :, :count] += future[:count, :count]
            if (beyond := scores.shape[-1] - window) > 0:
                scores[:, :, window:] += too_old[:count, :beyond]
            shares = scores.sigmoid_()
            left = (1 - shares).cumprod_(-1)
            weights = shares.clone()
            weights[:, :, 1:] *= left[:, :, :-1]
            outputs.append(weights @ values[:, reach])
            if queries.requires_grad:
                kept += [shares, weights]
        ctx.save_for_backward(queries, keys, values, *kept)
        return torch.cat(outputs, 1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        queries, keys, values, *kept = ctx.saved_tensors
        to_queries, to_keys, to_values = map(torch.zeros_like, (queries, keys, values))
        for index, (shares, weights) in enumerate(zip(kept[::2], kept[1::2], strict=True)):
            first = index * _BLOCK
            block, reach = slice(first, first + _BLOCK), slice(first, first + shares.shape[-1])
            incoming = gradients[0][:, block]
            own = (incoming @ values[:, reach].mT).mul_(weights)
            # A score raises its own weight, and lowers that weight and all older ones by its share.
            running = own.cumsum(-1)
            older = (running[:, :, -1:] - running).add_(own)
            to_scores = own.addcmul_(shares, older, value=-1)
            to_queries[:, block] = to_scores @ keys[:, reach]
            to_keys[:, reach] += to_scores.mT @ queries[:, block]
            to_values[:, reach] += weights.mT @ incoming
        return to_queries, to_keys, to_values, None
