"""The HFS term alone: forward and backward at batch 64 and 25 pairs, on one CPU thread."""

from collections.abc import Callable
from functools import partial
from itertools import cycle

import torch
from torch import Tensor

from hfsweep.orchestrator.bench.plain import ALL_PAIRS, BATCH, LATENTS, PAIRS, direct_hfs
from hfsweep.orchestrator.bench.timing import in_turns, seconds
from hfsweep.trainer import hfs_distance


def bench_hfs() -> dict[str, float]:
    torch.set_num_threads(1)
    rng = torch.Generator().manual_seed(0)
    pairs = ALL_PAIRS[torch.randperm(len(ALL_PAIRS), generator=rng)[:PAIRS]]
    samples = [torch.randn(BATCH, LATENTS, generator=rng, requires_grad=True) for _ in range(50)]
    batches = cycle(samples)  # many, or the processor would learn the search's branches

    def both_ways(
        distance: Callable[[Tensor, Tensor], Tensor], z: Tensor | None = None
    ) -> list[Tensor]:
        z = next(batches) if z is None else z
        value = distance(z, pairs)
        return [value, *torch.autograd.grad(value, z)]

    torch.testing.assert_close(
        both_ways(hfs_distance, samples[0]), both_ways(direct_hfs, samples[0])
    )
    rivals = {
        "plain": partial(seconds, partial(both_ways, direct_hfs), 2),
        "ours": partial(seconds, partial(both_ways, hfs_distance), 100),
    }
    plain, ours = in_turns(rivals, rounds=5).values()
    return {"plain_ms": 1e3 * plain, "ours_ms": 1e3 * ours, "ratio": plain / ours}
