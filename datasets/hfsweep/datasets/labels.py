"""What a file says about its rows: their factors, and their split into training and test."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from hfsweep.core.errors import InputError, choose
from hfsweep.core.hashing import digest
from hfsweep.core.types import Array
from hfsweep.datasets.factors import FactorSpace, read_factors
from hfsweep.datasets.source import TEST, TRAIN, UNUSED, Description, Shape

T = TypeVar("T")
PARTS = dict.fromkeys(("train", "training"), TRAIN) | dict.fromkeys(("test", "testing"), TEST)
PARTS |= dict.fromkeys(("val", "valid", "validation", "dev"), UNUSED)
PARTS |= {"0": TRAIN, "1": UNUSED, "2": TEST}  # as CelebA numbers them


@dataclass(frozen=True)
class Labels:
    space: FactorSpace
    factors: Array  # [rows, factors] class indices
    values: Array | None = None  # exact, where some factors are real numbers
    split: Array | None = None
    family: str | None = None

    @classmethod
    def of(cls, rows: int, columns: Mapping[str, Array]) -> "Labels":
        if not columns:
            return cls(FactorSpace(), np.empty((rows, 0), np.int32))
        space, factors, values = read_factors(list(columns), list(columns.values()))
        return cls(space, factors, values if space.real else None)

    def describe(self, shape: Shape, notes: Sequence[str] = ()) -> Description:
        training = None if self.split is None else int((self.split == TRAIN).sum())
        about = Description(len(self.factors), shape, self.space, self.family, training)
        return replace(about, labels=self._hash(), notes=(*notes, *self._notes()))

    def _hash(self) -> str:
        arrays = hashlib.sha256()
        for array in (self.factors, self.values, self.split):
            for start in range(0, 0 if array is None else len(array), 1 << 16):
                block = np.asarray(array)[start : start + (1 << 16)].astype(float, order="C")
                arrays.update(np.nan_to_num(block, nan=np.inf))  # NaN has many spellings
        return digest([arrays.hexdigest(), self.space.names, self.space.values])

    def _notes(self) -> list[str]:
        notes = []
        for name in self.space.partial:
            lacking = (self.factors[:, self.space.column(name)] < 0).sum()
            notes.append(f"{name} is missing in {lacking:,} rows, and is scored on the others")
        if self.split is not None:
            train, test, unused = np.bincount(self.split, minlength=3)
            notes.append(
                f"its split has {train:,} rows to train and fit on and {test:,} to test on"
                + (f"; {unused:,} validation rows are left out" if unused else "")
            )
        return notes


def picked(columns: Mapping[str, T], names: Sequence[str] | None) -> dict[str, T]:
    """The columns that `factors:` names, or else all."""
    chosen = columns if names is None else [choose("factor", name, columns) for name in names]
    return {name: columns[name] for name in chosen}


def read_split(column: Array, place: Callable[[int], str] = "row {} (from 0)".format) -> Array:
    """TRAIN, TEST or UNUSED for each row. Without test rows, the validation rows are tested on."""
    cells, parts = column.tolist(), {}
    for cell in dict.fromkeys(cells):
        word = cell.decode() if isinstance(cell, bytes) else str(cell).removesuffix(".0")
        if word.strip().casefold() not in PARTS:
            raise InputError(
                f"split is {word!r} in {place(cells.index(cell))}; it must be train, val or test"
            )
        parts[cell] = PARTS[word.strip().casefold()]
    split = np.fromiter(map(parts.__getitem__, cells), np.int8, len(cells))
    if TEST not in parts.values():
        split[split == UNUSED] = TEST
    for part, word in ((TRAIN, "train"), (TEST, "test")):
        if part not in split:
            raise InputError(f"split has no {word} rows; give it some, or remove it")
    return split
