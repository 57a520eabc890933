"""Whether a step would work on a GPU, and inside a CUDA graph, found out without one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hfsweep.datasets import Dataset
from hfsweep.trainer.feed import Feed
from hfsweep.trainer.trial import Trial
from hfsweep.trainer.update import Update

READS_BACK = (
    "it reads a value back from the device, which a CUDA graph would freeze: use torch.where in "
    "place of `.item()`, `.numpy()`, an `if` on a tensor such as `batch.step`, or a boolean index"
)
INSTEAD = (
    "compute it on the device, as in `torch.arange(4, device=z.device)` or "
    "`torch.stack([z[..., 0], z[..., 2]], -1)`, or keep it as a buffer of a module"
)
ON_THE_CPU = f"it makes a tensor on the CPU; {INSTEAD}"
UPLOADS = (
    "it sends numbers from Python to the device with {}, which a CUDA graph refuses; " + INSTEAD
)


class GpuFault(Exception):
    pass


class _NoUploads(TorchFunctionMode):
    """These copy from the host, but reach no operator on meta tensors."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("__getitem__", "__setitem__"):
            parts = args[1] if isinstance(args[1], tuple) else [args[1]]
            if any(isinstance(part, list | tuple | range | np.ndarray) for part in parts):
                raise GpuFault(UPLOADS.format("a list as an index"))
        if name in ("numpy", "tolist", "__array__"):
            raise GpuFault(READS_BACK)
        result = func(*args, **kwargs)
        if name in ("tensor", "as_tensor", "asarray", "new_tensor") and result.is_meta:
            data = [*args[name == "new_tensor" :], *kwargs.values()][0]
            if not (isinstance(data, torch.Tensor) and data.is_meta):
                raise GpuFault(UPLOADS.format(f"`{name}`"))
        return result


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


def gpu_fault(trials: Sequence[Trial], data: Dataset) -> str:
    """Why their step would fail or go wrong on a GPU; empty if nothing shows."""
    update = Update(trials, Feed(trials, data, torch.device("meta")))
    update.feed.stage(0)
    try:
        with _NoUploads(), _OnDeviceOnly():  # type: ignore[no-untyped-call]
            update()
    except GpuFault as fault:
        return str(fault)
    except NotImplementedError:  # an operation that torch cannot do without values
        return ""
    return ""
