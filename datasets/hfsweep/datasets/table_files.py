"""A CSV or Parquet file of vectors: some columns are factors, and the numeric rest the observation."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from hfsweep.core.errors import InputError, choose, prefixed
from hfsweep.core.hashing import digest
from hfsweep.core.types import Array
from hfsweep.datasets import parquet, sheets
from hfsweep.datasets.meaning.labels import ROW_NAMES, Labels, in_brief, names_rows, read_split
from hfsweep.datasets.prepared.converted import VECTORS, write_labels
from hfsweep.datasets.tables import Rows
from hfsweep.datasets.vectors import checked_vectors

SUFFIXES = (*sheets.SUFFIXES, *parquet.SUFFIXES)
CELLS = 1 << 18  # at a time; Parquet's are numbers, not Python's strings, so it takes more
CONTENT = "content.txt"


def convert_table(path: Path, factors: Sequence[str], ignore: Sequence[str], folder: Path) -> None:
    """In one pass, as a table's rows cannot be counted or checked without reading them."""
    table, content = _Table(path, factors, ignore), hashlib.sha256()
    with (folder / VECTORS).open("wb") as file:
        for block in checked_vectors(table.blocks(), path, table.place):
            file.write(block.data)
            content.update(block.data)
    with prefixed(path):
        labels = table.labels()
    about = labels.describe((len(table.features),), table.notes)
    write_labels(folder, replace(about, features=tuple(table.features)), labels)
    # Of the numbers and classes: how the table was saved makes no difference.
    classes = hashlib.sha256(np.ascontiguousarray(labels.factors).data).hexdigest()
    whole = [content.hexdigest(), about.shape, classes, about.space.names]
    (folder / CONTENT).write_text(digest(whole, 64))


class _Table:
    def __init__(self, path: Path, factors: Sequence[str], ignore: Sequence[str]) -> None:
        self._path = path
        if path.suffix.lower() in parquet.SUFFIXES:
            self._parts: Iterator[Rows] = parquet.read_parquet(path, 8 * CELLS)
        else:
            wanted = {name.strip().casefold() for name in factors}
            self._parts = sheets.read_sheets(path, lambda row: bool(wanted & {*row}), None, CELLS)
        self._part: Rows = cast(Rows, next(self._parts))
        self._start = 0
        names = list(self._part.columns)
        with prefixed(path):
            self._factors = [choose("column", name, names) for name in factors]
            taken = {*self._factors, *(choose("column", name, names) for name in ignore)}
        has_split = "split" in names and "split" not in taken
        self._labels: dict[str, list[Array]] = {
            name: [] for name in (*self._factors, *["split"] * has_split)
        }
        rest = [name for name in names if name not in taken and name != "split"]
        left_out = {name for name in rest if self._part.is_text(name) or self._is_index(name)}
        self.features = [name for name in rest if name not in left_out]
        if not self.features:
            raise InputError(f"{path} has no column of numbers beside its factors")
        self.notes = [f"the observation is the columns {in_brief(self.features)}"]
        if left_out:
            listed = in_brief([name for name in rest if name in left_out])
            self.notes.append(f"left out as text or row names: {listed}; `factors` can name them")

    def _is_index(self, name: str) -> bool:
        """By its name, or as it counts the rows."""
        if name in getattr(self._part, "indexes", ()):
            return True
        column = self._part.matrix([name])[:, 0] if not ROW_NAMES.fullmatch(name) else np.empty(0)
        counts = len(column) >= 20 and column[0] in (0, 1) and (np.diff(column) == 1).all()
        return bool(counts) or names_rows(name, column)

    def blocks(self) -> Iterator[Array]:
        while True:
            for name, found in self._labels.items():
                found.append(self._part.labels(name))
            yield self._part.matrix(self.features)
            self._start += len(self._part)
            if (part := next(self._parts, None)) is None:
                return
            self._part = part

    def place(self, row: int, column: int) -> str:
        return f"{self._part.place(row - self._start)}: {self.features[column]}"

    def labels(self) -> Labels:
        columns = {name: np.concatenate(self._labels.pop(name)) for name in list(self._labels)}
        split = None if "split" in self._factors else columns.pop("split", None)
        labels = Labels.of(self._start, columns)
        return labels if split is None else replace(labels, split=read_split(split))
