"""Data-parallel training: the processes of torch's default group share out each batch.

Only the encoder and decoder see a share. Their outputs are gathered, so every process computes the
whole batch's loss, and HFS, total correlation and a discriminator need know nothing of this.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def shared_out(network: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`network(x)`, with each process doing its part of the batch axis."""
    return _conjugate(network(_conjugate(x, _own_part, _all_parts)), _all_parts, _own_part)


def summed_over_processes(gradients: Sequence[Tensor]) -> list[Tensor]:
    flat = torch.cat([gradient.flatten() for gradient in gradients])
    dist.all_reduce(flat)
    parts = flat.split([gradient.numel() for gradient in gradients])
    return [part.view_as(gradient) for part, gradient in zip(parts, gradients, strict=True)]


def _own_part(x: Tensor) -> Tensor:
    return x.chunk(dist.get_world_size(), dim=1)[dist.get_rank()].clone()


def _all_parts(x: Tensor) -> Tensor:
    parts = [
        torch.empty(x.shape, dtype=x.dtype, device=x.device) for _ in range(dist.get_world_size())
    ]
    dist.all_gather(parts, x.contiguous())
    return torch.cat(parts, dim=1)


class _Conjugate(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, there: Callable[[Tensor], Tensor], back: Any) -> Tensor:
        context.back = back
        return there(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.back(gradient), None, None


_conjugate: Callable[..., Tensor] = _Conjugate.apply
