"""Datasets that a process has opened, kept for its next pack or score."""

from hfsweep.datasets import Dataset, Source
from hfsweep.datasets.component import digest

_OPEN: dict[str, Dataset] = {}


def opened(source: Source) -> Dataset:
    key = digest(source.identity())
    if key not in _OPEN:
        _OPEN[key] = source.load()
    return _OPEN[key]
