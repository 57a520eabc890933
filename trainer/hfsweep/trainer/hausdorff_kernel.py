"""The HFS search as one GPU kernel. A program holds one pair's batch x batch tile in registers."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit  # type: ignore[untyped-decorator]
def search_kernel(xs, ys, triples, SIZE: tl.constexpr, TILE: tl.constexpr):  # type: ignore[no-untyped-def]
    pair, lane = tl.program_id(0), tl.arange(0, TILE)
    real = lane < SIZE
    x = tl.load(xs + pair * SIZE + lane, mask=real, other=0.0)
    y = tl.load(ys + pair * SIZE + lane, mask=real, other=0.0)
    across = x[:, None] - x[None, :]  # [a, c]
    across = tl.where(real[None, :], across * across, float("inf"))
    widest = tl.full((TILE,), -1.0, tl.float32)  # for each a, with the first b that reaches it
    first_b = tl.zeros((TILE,), tl.int32)
    for row in range(SIZE):
        down = tl.load(ys + pair * SIZE + row) - y
        gap = tl.min(across + (down * down)[None, :], axis=1)
        wider = real & (gap > widest)
        widest, first_b = tl.where(wider, gap, widest), tl.where(wider, row, first_b)
    # Ties go to the first in (b, a) order, and NaN leaves the last point, which is in range.
    at_most = real & (widest == tl.max(widest, axis=0))
    point = tl.min(tl.where(at_most, first_b * SIZE + lane, SIZE * SIZE - 1), axis=0)
    a, b = point % SIZE, point // SIZE
    dx, dy = tl.load(xs + pair * SIZE + a) - x, tl.load(ys + pair * SIZE + b) - y
    distance = tl.where(real, dx * dx + dy * dy, float("inf"))
    c = tl.min(tl.where(real & (distance == tl.min(distance, axis=0)), lane, SIZE - 1), axis=0)
    tl.store(triples + 3 * pair, a)
    tl.store(triples + 3 * pair + 1, b)
    tl.store(triples + 3 * pair + 2, c)


def search_fused(x: Tensor, y: Tensor) -> Tensor:
    pairs, size = x.shape
    triples = torch.empty((pairs, 3), dtype=torch.long, device=x.device)
    # Without fused multiply-adds, the distances round as the plain search's do.
    options: dict[str, Any] = {"enable_fp_fusion": False, "num_warps": 4 if size <= 64 else 8}
    search_kernel[(pairs,)](x, y, triples, size, triton.next_power_of_2(size), **options)
    return triples
