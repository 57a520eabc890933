"""The pairwise Hausdorff distance, without its batch x batch x batch x pairs tensor.

For each pair of latents, value and gradient come from one triple (a, b, c): the product point
(x_a, y_b) that is farthest from the samples, and its nearest sample c. The triples are found
without autograd, which then sees one distance per pair.
"""

import logging
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from hfsweep.core.gaps import widest_gap_triples
from hfsweep.trainer.compiler.rules import ON_ARRAYS

log = logging.getLogger(__name__)
MAX_FUSED_BATCH = 128  # a larger tile would not fit in registers


def hfs_distance(z: Tensor, pairs: Tensor | None = None) -> Tensor:
    """The paper's Listing 1: over `pairs` [P, 2] of the latents of `z` [batch, latents] (default:
    all), the sum of the largest squared distance from a product point to the samples."""
    if z.ndim != 2 or not len(z):
        raise ValueError(f"z must be [batch, latents], not {list(z.shape)}")
    if pairs is None:
        pairs = torch.triu_indices(z.shape[1], z.shape[1], 1, device=z.device).T
    pairs = torch.as_tensor(pairs, dtype=torch.long, device=z.device)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"pairs must be [P, 2], not {list(pairs.shape)}")
    return widest_gaps(z, pairs).sum()


def pair_columns(z: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """z [..., batch, latents] and pairs [..., P, 2] -> x and y, each [..., P, batch]."""
    shape = (*pairs.shape[:-1], z.shape[-2])
    x, y = (z.mT.gather(-2, column.expand(shape)) for column in pairs.split(1, dim=-1))
    return x, y


def widest_gaps(z: Tensor, pairs: Tensor) -> Tensor:
    """z [..., batch, latents] and pairs [..., P, 2] -> squared distances [..., P]."""
    columns = pair_columns(z.detach().to(torch.promote_types(z.dtype, torch.float32)), pairs)
    triples = torch.ops.hfsweep.search(*(each.flatten(0, -2).contiguous() for each in columns))
    ab, c = triples.view(*pairs.shape[:-1], 3).split([2, 1], dim=-1)
    flat, latents = z.flatten(-2), z.shape[-1]
    point, sample = (flat.gather(-1, (rows * latents + pairs).flatten(-2)) for rows in (ab, c))
    return ((point - sample) ** 2).view(pairs.shape).sum(-1)


def search(x: Tensor, y: Tensor) -> Tensor:
    """[pairs, batch] twice -> [pairs, 3]. Ties go to the first in (b, a) order, then the first c."""
    if x.device.type == "cpu":
        return torch.from_numpy(widest_gap_triples(x.numpy(), y.numpy()))
    fits = x.is_cuda and x.dtype == torch.float32 and len(x) and x.shape[1] <= MAX_FUSED_BATCH
    if fits and (fused := _checked_kernel(x.device, x.shape[1])):
        with torch.cuda.device(x.device):
            return fused(x, y)
    return search_plainly(x, y)


# As an operator, it is one node of a traced step.
_LIBRARY = torch.library.Library("hfsweep", "DEF")
_LIBRARY.define("search(Tensor x, Tensor y) -> Tensor")
_LIBRARY.impl(
    "search", lambda x, y: search(x.contiguous(), y.contiguous()), "CompositeExplicitAutograd"
)
_LIBRARY.impl("search", lambda x, y: x.new_empty((len(x), 3), dtype=torch.long), "Meta")
ON_ARRAYS[torch.ops.hfsweep.search.default] = widest_gap_triples


@cache
def _checked_kernel(device: torch.device, batch: int) -> Callable[[Tensor, Tensor], Tensor] | None:
    x, y = torch.randn(2, 16, batch, generator=torch.Generator().manual_seed(0)).to(device)
    try:
        from hfsweep.trainer.hausdorff_kernel import search_fused  # it needs Triton

        with torch.cuda.device(device):
            if not torch.equal(search_fused(x, y), search_plainly(x, y)):
                raise ArithmeticError("it finds other points")
    except Exception as error:  # Triton may be absent, or have no C compiler
        log.warning("Using the plain HFS search, as the fused one failed its check: %.200s", error)
        return None
    return search_fused


def search_plainly(x: Tensor, y: Tensor, budget: int = 1 << 26) -> Tensor:
    """The same on any device, holding at most `budget` distances at a time, or those of one point."""
    size, triples = x.shape[1], []
    pairs, lines, points = (max(1, budget // size**power) for power in (3, 2, 1))

    def squares(chosen: Tensor, samples: Tensor) -> Tensor:
        return (chosen[:, :, None] - samples[:, None]) ** 2

    for xs, ys in zip(x.split(pairs), y.split(pairs), strict=True):
        widest, first_a = [], []  # for each b
        for some_y in ys.split(lines, 1):
            down = squares(some_y, ys)[:, :, None]
            gaps = [(squares(part, xs)[:, None] + down).amin(-1) for part in xs.split(points, 1)]
            gap, at = torch.cat(gaps, 2).max(2)
            widest.append(gap)
            first_a.append(at)
        b = torch.cat(widest, 1).argmax(1, keepdim=True)
        a = torch.cat(first_a, 1).gather(1, b)
        c = (squares(xs.gather(1, a), xs) + squares(ys.gather(1, b), ys)).argmin(2)
        triples.append(torch.cat([a, b, c], dim=1))
    return torch.cat(triples)
