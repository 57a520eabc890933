"""Whether a step would work on a GPU, and inside a CUDA graph, found out without one."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hfsweep.trainer.pack import Pack
from hfsweep.trainer.trial import Trial

READS_BACK = (
    "it reads a value back from the device, which a CUDA graph would freeze: use torch.where in "
    "place of `.item()`, `.numpy()`, an `if` on a tensor such as `batch.step`, or a boolean index"
)
ON_THE_CPU = "it makes a tensor on the CPU: give it `device=` of a tensor that it was handed"


class GpuFault(Exception):
    pass


class _OnDeviceOnly(TorchDispatchMode):
    """Meta tensors stand for the GPU's. They have shapes and no values."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        tensors = [leaf for leaf in tree_leaves([args, kwargs]) if isinstance(leaf, torch.Tensor)]
        to = (kwargs or {}).get("device")
        on_device = any(tensor.is_meta for tensor in tensors)
        # A single number on the CPU may meet a GPU's tensor.
        if (on_device or to == torch.device("meta")) and any(
            t.ndim and not t.is_meta for t in tensors
        ):
            raise GpuFault(f"{ON_THE_CPU} (met in {func})")
        if on_device and (
            torch.Tag.data_dependent_output in func.tags or to == torch.device("cpu")
        ):
            raise GpuFault(READS_BACK)
        try:
            return func(*args, **kwargs or {})
        except RuntimeError:
            if torch.Tag.dynamic_output_shape in func.tags:
                raise GpuFault(READS_BACK) from None
            raise


def gpu_fault(trials: Sequence[Trial]) -> str:
    """Why their step would fail or go wrong on a GPU; empty if nothing shows."""
    pack = Pack(trials, "meta")
    pack.feed.stage(0)
    try:
        with _OnDeviceOnly():  # type: ignore[no-untyped-call]
            pack.device_step()
    except GpuFault as fault:
        return str(fault)
    except NotImplementedError:  # an operation that torch cannot do without values
        return ""
    return ""
