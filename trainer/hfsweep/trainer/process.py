"""Settings of the whole process that decide how fast, and how exactly, training runs."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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


@contextmanager
def tensor_cores(device: torch.device, tf32: bool) -> Iterator[None]:
    """Whether a GPU may round float32 to TF32's ten bits. Left alone, cuDNN does and cuBLAS does not."""
    if device.type == "cpu":
        yield
        return
    backends: Any = torch.backends
    earlier = backends.cudnn.conv.fp32_precision, backends.cuda.matmul.fp32_precision

    def choose(convolutions: str, products: str) -> None:
        # torch has old and new switches, and raises where it finds that they disagree.
        backends.cudnn.allow_tf32 = convolutions == "tf32"
        backends.cuda.matmul.allow_tf32 = products == "tf32"
        backends.cudnn.conv.fp32_precision = backends.cudnn.rnn.fp32_precision = convolutions
        backends.cuda.matmul.fp32_precision = products

    choose(*["tf32" if tf32 else "ieee"] * 2)
    try:
        yield
    finally:
        choose(*earlier)
