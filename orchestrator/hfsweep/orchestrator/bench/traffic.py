"""Bytes that a `conv64` step reads and writes, counted operation by operation. It needs no GPU."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hfsweep.orchestrator.bench.contenders import recipe, sample_of_rooms
from hfsweep.trainer import Pack, Trial

MEMBERS = 2  # one alone needs fewer changes of layout than any larger pack
TOUCH_NOTHING = ("empty", "empty_like", "empty_strided", "new_empty", "_unsafe_view")
ONLY_WRITE = ("copy_", "fill_", "zero_", "zeros_like", "ones_like")  # their first argument


def _bytes(tensors: Any) -> int:
    """An axis that is broadcast is read once."""
    found = (leaf for leaf in tree_leaves(tensors) if isinstance(leaf, Tensor))
    return sum(
        t.element_size()
        * torch.Size(n for n, s in zip(t.shape, t.stride(), strict=True) if s).numel()
        for t in found
    )


class Traffic(TorchDispatchMode):
    """Each operation reads its inputs and writes its outputs once. Caches and workspaces are ignored."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.by_operation: Counter[str] = Counter()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **kwargs or {}), func.overloadpacket.__name__
        if not func.is_view and name not in TOUCH_NOTHING:
            read = args[1:] if name in ONLY_WRITE else args
            written = [args[0], args[2:4]] if name == "_fused_adam_" else result
            if name in ("index", "index_select", "gather"):  # only what they pick
                read = [result, args[1:]]
            if name == "slice_backward":  # zeros first, then a copy
                written = [result, args[0]]
            self.by_operation[name] += _bytes(read) + _bytes(written)
        return result


def megabytes(precision: str, method: str = "beta-vae+hfs") -> dict[str, float]:
    """For one model-step, by operation."""
    trials = [Trial(recipe(method, precision), seed) for seed in range(MEMBERS)]
    pack = Pack(trials, "cpu", sample_of_rooms(100))
    pack.feed.stage(0)
    with Traffic() as traffic:
        pack.device_step()
    return {name: count / MEMBERS / 1e6 for name, count in traffic.by_operation.most_common()}


def bench_traffic() -> dict[str, Any]:
    counts = {precision: megabytes(precision) for precision in ("float32", "bf16")}
    return {name: sum(each.values()) for name, each in counts.items()} | {"by_operation": counts}
