"""What a file says about its rows: their factors, and their split into training and test."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hfsweep.core.errors import InputError, choose
from hfsweep.core.hashing import digest
from hfsweep.core.types import Array
from hfsweep.datasets.factors import MAX_CLASSES, FactorSpace, read_factors
from hfsweep.datasets.source import TEST, TRAIN, UNUSED, Description, Shape

PARTS = dict.fromkeys(("train", "training"), TRAIN) | dict.fromkeys(("test", "testing"), TEST)
PARTS |= dict.fromkeys(("val", "valid", "validation", "dev"), UNUSED)
PARTS |= {"0": TRAIN, "1": UNUSED, "2": TEST}  # as CelebA numbers them
FILE_COLUMNS = ("file", "file_name", "filename", "file name", "path", "image", "image_id", "img")
ROW_NAMES = re.compile(r"id|idx|index|level_0|#|\.\.\.1|unnamed: ?\d+(\.\d+)?|__index_level_\d+__")
MAY_NAME_ROWS = re.compile(r".+[ _.-](id|idx|index)|rowid|row|no\.?|nr")


@dataclass(frozen=True)
class Labels:
    space: FactorSpace
    factors: Array  # [rows, factors] class indices
    values: Array | None = None  # exact, where some factors are real numbers
    split: Array | None = None
    family: str | None = None
    notes: tuple[str, ...] = ()
    corrections: tuple[str, ...] = ()

    @classmethod
    def of(cls, rows: int, columns: Mapping[str, Array]) -> "Labels":
        if not columns:
            return cls(FactorSpace(), np.empty((rows, 0), np.int32))
        space, factors, values = read_factors(list(columns), list(columns.values()))
        return cls(space, factors, values if space.real else None)

    @classmethod
    def of_table(
        cls, rows: int, columns: Mapping[str, Array], names: Sequence[str] | None
    ) -> "Labels":
        """The factors are the columns in `names`, or else all that describe a row. `split` is obeyed."""
        factors, left_out = factor_columns(columns, names)
        labels = cls.of(rows, factors)
        if left_out:
            listed = in_brief(left_out)
            note = f"these columns are no factors: {listed}; `factors` can name them"
            corrections = (f"{listed} counted as a factor",) * (names is None)
            labels = replace(labels, notes=(note,), corrections=corrections)
        split = next((c for name, c in columns.items() if name.casefold() == "split"), None)
        if split is None or "split" in map(str.casefold, factors):
            return labels
        corrections = (*labels.corrections, "split counted as a factor")
        return replace(labels, split=read_split(split), corrections=corrections)

    def describe(self, shape: Shape, notes: Sequence[str] = ()) -> Description:
        training = None if self.split is None else int((self.split == TRAIN).sum())
        about = Description(len(self.factors), shape, self.space, self.family, training)
        notes = *notes, *self.notes, *self._notes()
        return replace(about, labels=self._hash(), notes=notes, corrections=self.corrections)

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


def factor_columns(
    columns: Mapping[str, Array], names: Sequence[str] | None
) -> tuple[dict[str, Array], list[str]]:
    """Those that `factors:` names, or else all that describe a row; and the names of the rest."""
    rest = [name for name in columns if name.casefold() != "split"]
    if names is None:
        chosen = [name for name in rest if not names_rows(name, columns[name])]
    else:
        chosen = [choose("factor", name, columns) for name in names]
    return {name: columns[name] for name in chosen}, [name for name in rest if name not in chosen]


def names_rows(name: str, column: Array) -> bool:
    """An index, an id, a file's name or a caption. An id that recurs, such as a person's, is a class."""
    name = name.casefold()
    if ROW_NAMES.fullmatch(name) or name == "file":
        return True
    is_text = column.dtype.kind in "SUO"
    may_be_id = name in FILE_COLUMNS or MAY_NAME_ROWS.fullmatch(name)
    if not (is_text or may_be_id):
        return False
    distinct = len(set(column.tolist()))
    if may_be_id and distinct == len(column):
        return is_text or not (column % 1).any()
    return distinct > max(MAX_CLASSES, len(column) / 2) and not _are_numbers(column)


def _are_numbers(column: Array) -> bool:
    try:
        column[column.astype(bool)].astype(float)
    except (ValueError, TypeError):
        return False
    return True


def in_brief(names: Sequence[str]) -> str:
    if len(names) <= 8:
        return ", ".join(names)
    return f"{', '.join(names[:4])}, ..., {', '.join(names[-3:])} ({len(names):,} in all)"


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
