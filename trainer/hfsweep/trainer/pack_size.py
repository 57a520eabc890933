"""How many trials a GPU trains fastest together. It is timed once, and remembered."""

import json
import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from tempfile import NamedTemporaryFile

import torch

from hfsweep.core.hashing import digest
from hfsweep.datasets.prepared.cache import data_home
from hfsweep.trainer.pack import Pack
from hfsweep.trainer.trial import Recipe

SIZES = (8, 16, 32, 64, 128)
TIMED_STEPS = 10
WORTHWHILE = 0.95  # a larger pack must take at most this share of the time


def fastest_size(
    make: Callable[[int], Pack], recipe: Recipe, device: torch.device, share: float
) -> int:
    """Packs from `make(size)` double for as long as they gain, and fit into that share of the card."""
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    train, terms = recipe.train, [repr(term.structure()) for term in recipe.terms]
    work = [recipe.dataset.describe().shape, recipe.model, terms, train.batch_size, train.precision]
    key = digest([card, share, str(torch.__version__), work, bool(train.labels)])
    file = data_home() / "speeds" / f"{key}.json"
    with suppress(OSError, ValueError):
        return int(json.loads(file.read_text()))
    best, is_sure = _double(make, SIZES, share)
    if is_sure:
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile("w", dir=file.parent, delete=False) as new:
                json.dump(best, new)
            os.replace(new.name, file)
    return best


def _double(make: Callable[[int], Pack], sizes: Sequence[int], share: float) -> tuple[int, bool]:
    """The best size, and whether it will hold: a card that ran out of memory may be in other use."""
    best, least = 1, math.inf
    for size in sizes:
        try:
            taken, memory = measure(make(size))
        except torch.OutOfMemoryError:
            return best, False
        if memory > share or taken > WORTHWHILE * least:
            break
        best, least = size, taken
    return best, True


def measure(pack: Pack, steps: int = TIMED_STEPS) -> tuple[float, float]:
    """The seconds of one model-step, and the share of the card's memory that the pack takes."""
    if on_gpu := pack.device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(pack.device)
    pack.advance(1)
    began = time.perf_counter()
    pack.advance(1 + steps)  # it ends by waiting for the device
    taken = (time.perf_counter() - began) / (steps * len(pack.trials))
    if not on_gpu:
        return taken, 0
    return taken, torch.cuda.max_memory_allocated() / torch.cuda.mem_get_info(pack.device)[1]
