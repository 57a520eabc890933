"""A table of any format, read in one pass. Each column has one type in the whole file.

Columns of plain numbers go to a scratch file, so that a table need not fit in memory. All other
columns are kept whole, as they were written.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from pyarrow import compute

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.factors import NO_LABEL
from hfsweep.datasets.formats.arrays import StoredArray, row_number, rows_at_once
from hfsweep.datasets.formats.column import LARGEST, Column, as_floats, is_quantity

Batches = Callable[[], Iterator[Sequence[pa.Array]]]  # each has some rows of every column


@dataclass(frozen=True)
class Hints:
    """What the caller knows of a table before it is read."""

    is_header: Callable[[list[str]], bool] = lambda names: False  # or else the first full row is
    is_label: Callable[[str], bool] = lambda name: True  # such a column is kept as it was written
    ignored: frozenset[str] = frozenset()  # columns, in lower case, that may hold anything
    dtype: type = np.float64  # of the other columns
    scratch: Path | None = None
    sheet: str | None = None  # of a workbook
    observations: str | None = None  # as the spec has it

    def scratch_file(self) -> IO[bytes]:
        return TemporaryFile(dir=self.scratch)

    @contextmanager
    def scratch_path(self) -> Iterator[Path]:
        with TemporaryDirectory(dir=self.scratch) as folder:
            yield Path(folder, "copy")


@dataclass(frozen=True)
class Table:
    names: list[str]
    rows: int
    kept: dict[str, Column]
    place: Callable[[int], str] = row_number
    plain: dict[str, int] = field(default_factory=dict)  # each one's column in the scratch file
    read_plain: Callable[[int, int], Array] = lambda start, stop: np.empty((stop - start, 0))
    empty: frozenset[str] = frozenset()  # the columns without any value

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "Table":
        return cls([each.name for each in columns], len(columns[0]), {c.name: c for c in columns})

    def is_numeric(self, name: str) -> bool:
        return name in self.plain or self.kept[name].is_numeric

    def column(self, name: str) -> Column:
        if name in self.kept:
            return self.kept[name]
        return Column(name, pa.array(self.matrix([name]).whole()[:, 0]), self.place)

    def head(self, rows: int) -> "Table":
        kept = {name: replace(c, cells=c.cells[:rows]) for name, c in self.kept.items()}
        return replace(self, rows=min(rows, self.rows), kept=kept)

    def matrix(self, names: Sequence[str], advice: str = "") -> StoredArray:
        """These columns as numbers, with NaN where there is no value."""
        first = self.read_plain(0, 1)
        others = {at: self.kept[n].numbers(advice) for at, n in enumerate(names) if n in self.kept}
        sources = np.array([self.plain.get(name, 0) for name in names])
        step = rows_at_once((0, max(len(names), first.size)), first.dtype)

        def blocks() -> Iterator[Array]:
            for start in range(0, self.rows, step):
                read = self.read_plain(start, min(start + step, self.rows))
                shape = len(read), len(names)
                block = read.take(sources, 1) if first.size else np.empty(shape, first.dtype)
                for at, values in others.items():
                    block[:, at] = values[start : start + step]
                yield block

        shape = self.rows, len(names)
        return StoredArray("table", shape, first.dtype, blocks, tuple(names), self.place)


def tidy_names(names: Sequence[str]) -> list[str]:
    tidy = [normalize("NFC", " ".join(name.split())) for name in names]
    given = {*tidy}  # a table that pandas saved twice has such a name already
    return [
        name or f"Unnamed: {at}" + (".1" if f"Unnamed: {at}" in given else "")
        for at, name in enumerate(tidy)
    ]


def read_table(
    names: list[str],
    batches: Batches,
    hints: Hints,
    stack: ExitStack,
    place: Callable[[int], str] = row_number,
    decimal: str | None = ".",
    indexes: Collection[str] = (),
) -> Table:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two columns are named {repeated[0]!r}; rename one of them")
    file, rows = stack.enter_context(hints.scratch_file()), 0
    parts: dict[int, list[pa.Array]] = {}
    spilled, late, filled = list[int](), set[int](), np.zeros(0, bool)
    for batch in batches():
        if not rows:  # what is not plain numbers here is kept, which nearly always saves a pass
            tried = [at for at, n in enumerate(names) if not (hints.is_label(n) or n in indexes)]
            odd = _plain_numbers(batch, tried, (), decimal)[1]
            spilled = [at for at in tried if at not in odd]
            parts = {at: [] for at in {*range(len(names))} - {*spilled}}
            filled = np.zeros(len(spilled), bool)
        block, odd = _plain_numbers(batch, spilled, late, decimal)
        late, filled, rows = late | odd, filled | ~np.isnan(block).all(0), rows + len(batch[0])
        file.write(np.ascontiguousarray(block, hints.dtype).data)
        for at, found in parts.items():
            found.append(batch[at])
    if not rows:
        raise InputError("it has no rows below its header; check that it was saved whole")
    for batch in batches() if late else ():
        for at in late:
            parts.setdefault(at, []).append(batch[at])

    def read_plain(start: int, stop: int) -> Array:
        block: Array = np.empty((stop - start, len(spilled)), hints.dtype)
        file.seek(start * block[0].nbytes)
        file.readinto(block)  # type: ignore[attr-defined]
        return block

    kept = {}
    for at, found in parts.items():
        column = Column.of(names[at], pa.chunked_array(found).combine_chunks())
        kept[names[at]] = replace(
            column, place=place, decimal=decimal, is_index=names[at] in indexes
        )
    plain = {names[at]: position for position, at in enumerate(spilled) if at not in late}
    empty = {name for name, position in plain.items() if not filled[position]}
    empty |= {
        name for name, c in kept.items() if not pa.types.is_nested(c.cells.type) and c.is_empty
    }
    names = [name for name in names if not (name in empty and name.startswith("Unnamed: "))]
    return Table(names, rows, kept, place, plain, read_plain, frozenset(empty))


def _plain_numbers(
    batch: Sequence[pa.Array], columns: list[int], skipped: Collection[int], decimal: str | None
) -> tuple[Array, set[int]]:
    """These columns as [rows, columns], and those of them that hold anything but plain numbers."""
    block, odd = np.zeros((len(columns), len(batch[0]))), set[int]()
    by_type: dict[pa.DataType, list[int]] = {}
    for position, at in enumerate(columns):
        if at not in skipped:
            by_type.setdefault(batch[at].type, []).append(position)
    waiting = list(by_type.values())
    while waiting:  # all columns in one call, and halves of them until the odd ones are found
        positions = waiting.pop()
        values = _cast(pa.concat_arrays([batch[columns[each]] for each in positions]), decimal)
        if values is not None and not (abs(values) >= LARGEST).any():
            block[positions] = values.reshape(len(positions), -1)
        elif half := len(positions) // 2:
            waiting += [positions[:half], positions[half:]]
        else:
            odd.add(columns[positions[0]])
    return block.T, odd


def _cast(cells: pa.Array, decimal: str | None) -> Array | None:
    if is_quantity(cells.type):
        return as_floats(cells)
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return None
    if decimal != "." and compute.any(compute.match_substring(cells, ".")).as_py():
        return None  # there, 1.200 may be over a thousand
    if decimal == ",":
        cells = compute.replace_substring(cells, ",", ".")
    try:
        return as_floats(cells)
    except pa.ArrowInvalid:
        cells = compute.utf8_trim_whitespace(cells)
    try:
        return as_floats(compute.if_else(compute.is_in(cells, pa.array(NO_LABEL)), None, cells))
    except pa.ArrowInvalid:
        return None
