"""Whose fault an error is."""

import errno
import re
from bdb import BdbQuit

import torch

from hfsweep.core.errors import InputError

# CUDA's libraries report through plain RuntimeErrors.
DEVICE_FAULT = re.compile(
    r"CUDA (driver )?error|CUDA_ERROR|cuDNN error|NCCL error|Triton Error \[CUDA\]|"
    r"CU(DNN|BLAS|SOLVER|SPARSE|FFT)_(STATUS|BACKEND)|unable to find an engine|valid cuDNN algorithm"
)


def is_machines_fault(error: BaseException) -> bool:
    """Then another attempt may well succeed, and it is never a trial's result."""
    if isinstance(error, OSError | MemoryError | torch.AcceleratorError | BdbQuit):
        return True
    from_device = DEVICE_FAULT.search(str(error)) or "DefaultCPUAllocator" in str(error)
    return isinstance(error, RuntimeError) and bool(from_device)


def fatal_message(error: BaseException) -> str | None:
    """For an error that no retry can help."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is full ({error}). Make room and run again."
    return str(error) if isinstance(error, InputError) else None


def in_a_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
