"""Timing rivals in turns, so that a slow moment of the machine hits them all."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

K = TypeVar("K")


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    began = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - began) / repeats


def in_turns(rivals: Mapping[K, Callable[[], float]], rounds: int) -> dict[K, float]:
    """Each rival's median, after one round to warm up."""
    times = [{name: timed() for name, timed in rivals.items()} for _ in range(rounds + 1)]
    return {name: statistics.median(turn[name] for turn in times[1:]) for name in rivals}
