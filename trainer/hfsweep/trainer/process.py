"""Settings of the whole process that make training faster."""

import ctypes
import platform

import torch

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def tune_process(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # saturated logits make them, and they are slow on x86
    torch.backends.cudnn.benchmark = True
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each step's large tensors go back to the kernel, and fault in again page by page.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
