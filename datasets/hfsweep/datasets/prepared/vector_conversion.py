"""Converting vectors to float32, and dropping or filling the rows that lack a measurement."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.formats.arrays import StoredArray, rows_at_once
from hfsweep.datasets.meaning.missing_codes import codes_in
from hfsweep.datasets.meaning.observations import input_names
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.prepared.inputs import as_observations
from hfsweep.datasets.source import TRAIN, Intake, Shape


class VectorConversion:
    def __init__(self, array: StoredArray, reading: Reading) -> None:
        if len(array.shape) < 2 or 0 in array.shape:
            raise InputError(
                f"{array.name!r} has shape {array.shape}; expected [rows, features]. "
                "Name another array as `observations`, or reshape it."
            )
        self._array, self._missing, self.notes = array, reading.missing, list[str]()
        self.shape: Shape = (math.prod(array.shape[1:]),)
        self.intake = Intake(
            raw_shape=array.shape[1:] if len(array.shape) > 2 else (),
            missing_codes=codes_in(reading, input_names(array.columns, self.shape)),
        )
        self.kept: Array | None = None  # the rows that remain, if `write` has dropped some
        self.gaps: Array | None = None  # as packed bits, if `write` has filled some
        self._first_gap = ""
        if self.intake.raw_shape and not reading.kind:
            sides = " x ".join(f"{side:,}" for side in self.intake.raw_shape)
            self.notes.append(
                f"each row's {sides} values are one vector; `kind: images` reads images"
            )

    def write(self, path: Path, split: Array | None) -> None:
        gaps, first, varies = list[Array](), None, False
        with path.open("wb") as file:
            for block in self._array.blocks():
                rows, lacking = self._checked(block, start=sum(map(len, gaps)))
                gaps.append(lacking)
                rows = rows[~lacking] if self._missing == "drop" else rows
                first = rows[0].copy() if first is None and len(rows) else first
                varies = varies or bool((rows != first).any())
                file.write(rows.data)
        incomplete = np.concatenate(gaps)
        counted = f"{incomplete.sum():,} of its {len(incomplete):,} rows lack a measurement"
        if incomplete.any() and (not self._missing or first is None):
            raise InputError(
                f"{self._first_gap}, and {counted}; `missing: drop` leaves them out, `missing: mean` "
                "fills the gaps, and `ignore` leaves out a column"
            )
        if not varies:
            count = len(incomplete)
            problem = f"its {count:,} rows are all the same" if count > 1 else "it has only one row"
            raise InputError(
                f"{problem}, so there is nothing to learn; "
                "check that `observations` and `factors` name the right columns"
            )
        if incomplete.any() and self._missing == "drop":
            self.kept = np.flatnonzero(~incomplete)
            self.notes.append(f"{counted}, and are left out")
        elif incomplete.any():
            self._fill_with_means(np.memmap(path, np.float32, "r+").reshape(-1, *self.shape), split)
            self.notes.append(f"{counted}; each gap is filled with the training rows' mean")

    def _checked(self, block: Array, start: int) -> tuple[Array, Array]:
        """As observations that still have their gaps, and which of the rows have one."""
        array, gaps = self._array, np.isnan(block).reshape(len(block), -1)
        has_gaps = bool(gaps.any())
        # Zeros stand in for the gaps while all else is checked.
        intake = replace(self.intake, fill=(0,) * self.shape[0]) if has_gaps else self.intake
        rows = as_observations(
            block, self.shape, intake, array.columns, lambda row: array.place(start + row)
        )
        if has_gaps and not self._first_gap:
            row, column = np.argwhere(gaps)[0].tolist()
            name = array.columns[column] if array.columns else f"column {column}"
            self._first_gap = f"{array.place(start + row)}: {name} has no value"
        return np.where(gaps, np.nan, rows) if has_gaps else rows, np.asarray(gaps.any(1))

    def _fill_with_means(self, rows: Array, split: Array | None) -> None:
        trained = np.ones(len(rows), bool) if split is None else split == TRAIN
        step = rows_at_once(rows.shape, rows.dtype)
        parts = [slice(start, start + step) for start in range(0, len(rows), step)]
        sums, counts = np.zeros((2, *self.shape))
        for block in (rows[part][trained[part]] for part in parts):
            sums += np.nansum(block, 0, float)
            counts += (~np.isnan(block)).sum(0)
        means = (sums / np.maximum(counts, 1)).astype(np.float32)
        self.intake = replace(self.intake, fill=tuple(means.tolist()))
        self.gaps = np.concatenate([np.packbits(np.isnan(rows[part]), axis=1) for part in parts])
        for part in parts:
            rows[part] = as_observations(rows[part], self.shape, self.intake)
