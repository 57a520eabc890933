"""Settings of the whole process that make training faster."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


@contextmanager
def tuned_torch(threads: int) -> Iterator[None]:
    """For a process that is not ours: all is put back afterwards."""
    flushing = not (torch.tensor(1e-40) * 1).item()
    earlier = torch.get_num_threads(), flushing, torch.backends.cudnn.benchmark
    _set(threads, True, True)
    try:
        yield
    finally:
        _set(*earlier)


def _set(threads: int, flush_denormals: bool, benchmark: bool) -> None:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(
        flush_denormals
    )  # saturated logits make them, and they are slow on x86
    torch.backends.cudnn.benchmark = benchmark


def tune_process(threads: int) -> None:
    _set(threads, True, True)
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each step's large tensors go back to the kernel, and fault in again page by page.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
