"""Whether torch can use this machine's GPU, and what to install if it cannot."""

import subprocess
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from hfsweep.core.errors import InputError

# The oldest driver for each major version of CUDA, and a build of torch that has it.
DRIVERS = {13: (580, "cu130"), 12: (525, "cu126")}
_allowed = ContextVar("gpu_allowed", default=True)


@contextmanager
def gpu_allowed(allowed: bool) -> Iterator[None]:
    """For work beside training, such as computing features. A visible card may be someone else's."""
    token = _allowed.set(allowed)
    try:
        yield
    finally:
        _allowed.reset(token)


def spare_device() -> str:
    return "cuda" if _allowed.get() and torch.cuda.is_available() else "cpu"


def require_gpu() -> None:
    """A pack that was given a GPU must not go on at a hundredth of the speed."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            if torch.cuda.is_available():
                (torch.ones(1, device="cuda") + 1).item()  # the build may lack this card's kernels
                return
            cause = str(said[0].message) if said else "it finds no CUDA device"
        except torch.OutOfMemoryError:
            return
        except RuntimeError as error:
            cause = str(error)
    raise InputError(
        f"a pack is to use a GPU, but torch {torch.__version__} cannot: {cause.splitlines()[0]}. "
        f"{advice(torch.version.cuda, driver_version())} Or train on CPUs with --set resources.gpu=0."
    )


def advice(cuda: str | None, driver: int | None) -> str:
    """For a torch built with that CUDA, on a machine with that driver."""
    builds = [build for oldest, build in DRIVERS.values() if driver is None or driver >= oldest]
    if not builds:
        return f"The NVIDIA driver is version {driver}; upgrade it to {DRIVERS[12][0]} or later."
    install = "install torch's {} build (in the image: TORCH_BACKEND={})".format
    if cuda is None:
        build = builds[0] if driver else builds[-1]
        return f"This build is for CPUs only; {install(build, build)}."
    needed = DRIVERS.get(int(cuda.partition(".")[0]), (0, ""))[0]
    if driver is None:
        return f"No NVIDIA driver answers here, and CUDA {cuda} needs version {needed} or later."
    if driver < needed:
        return f"CUDA {cuda} needs driver {needed}, and this is {driver}; {install(builds[0], builds[0])}."
    return f"Driver {driver} suits CUDA {cuda}, so look at the card with nvidia-smi."


def driver_version() -> int | None:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(
            query, capture_output=True, text=True, timeout=30, check=True
        ).stdout
        return int(answer.partition(".")[0])
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
