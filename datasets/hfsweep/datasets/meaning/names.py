"""The names of rows, and matching one file's rows to another's by them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.factors import MAX_CLASSES
from hfsweep.datasets.formats.column import Column
from hfsweep.datasets.formats.images import is_image_name

FILE_COLUMNS = ("file", "file_name", "filename", "file name", "path", "image", "image_id", "img")
INDEX = re.compile(r"idx|index|_index|level_0|#|\.\.\.1|unnamed: ?\d+(\.\d+)?|__index_level_\d+__")
ID = re.compile(r"id|.+[ _.-](id|idx|index)|rowid|row|no\.?|nr|barcode")
PATHS = ""  # the key of a folder's own names: each image's path within it
RowNames = Mapping[str, Sequence[str]]  # by the column that holds them


def is_id(name: str) -> bool:
    """By its name alone, as in `id`, `mouse_id` and `MouseID`."""
    return bool(ID.fullmatch(re.sub(r"(?<=[a-z])I[Dd]$", "_id", name).casefold()))


def may_name_rows(name: str) -> bool:
    return bool(INDEX.fullmatch(name.casefold())) or is_id(name) or name.casefold() in FILE_COLUMNS


def names_rows(column: Column) -> bool:
    """An index, an id, a file's name or a caption. An id that recurs, such as a person's, is a class."""
    name = column.name.casefold()
    if column.is_index or INDEX.fullmatch(name) or name in ("id", "file"):
        return True
    if may_name_rows(column.name) and _tells_rows_apart(column):
        return True
    return not column.is_numeric and column.distinct > max(MAX_CLASSES, len(column) / 2)


def _tells_rows_apart(column: Column) -> bool:
    if column.distinct < len(column):
        return False
    return not column.is_numeric or not any(re.search(r"[.,]\d*[1-9]", c) for c in column.text())


def row_names(columns: Iterable[Column]) -> dict[str, list[str]]:
    """Of the columns that could name the rows. What a file calls an id counts even if some recur."""
    return {
        "index" if column.is_index and not may_name_rows(column.name) else column.name: [
            cell.removesuffix(".0") for cell in column.text()
        ]
        for column in columns
        if _tells_rows_apart(column)
        or (may_name_rows(column.name) and column.distinct > 0.9 * len(column))
    }


class Match(NamedTuple):
    rows: Array  # for each of our rows, theirs; -1 if they lack it
    ours: str  # the columns that hold the names
    theirs: str


def match_rows(ours: RowNames, theirs: RowNames) -> Match | None:
    """None if one side has no names, so that only their positions can match them."""
    if PATHS in ours:
        return _match_images(ours[PATHS], theirs)
    pairs = [(a, b) for a in ours for b in theirs if _may_correspond(a, ours[a], b, theirs[b])]
    shared = {(a, b): len({*ours[a]} & {*theirs[b]}) for a, b in pairs}
    # Names come before a table's running numbers.
    pairs.sort(key=lambda p: (_counts(ours[p[0]]) or _counts(theirs[p[1]]), -shared[p]))
    for a, b in pairs:
        own, other = ours[a], theirs[b]
        if _counts(own) or _counts(other):
            if (_counts(own) and _counts(other)) or shared[a, b] < len(own):
                continue
            if _counts(other) and INDEX.fullmatch(b.casefold()):
                raise InputError(
                    f"its rows are numbered in order, and the data's ({a}) are in another; call "
                    "both columns `id` to match by them, or remove one to match by position"
                )
        elif 2 * shared[a, b] < min(len(own), len(other)):
            if a.casefold() != b.casefold() and not (may_name_rows(a) and may_name_rows(b)):
                continue
            raise InputError(
                f"its {b} ({other[0]}, ...) does not name the rows of the data, whose {a} is "
                f"{own[0]}, ...; spell them alike, or remove one column to match by position"
            )
        if own == other:
            return Match(np.arange(len(own)), a, b)
        places = {name: row for row, name in enumerate(other)}
        if len(places) < len(other):
            twice = next(name for row, name in enumerate(other) if places[name] != row)
            raise InputError(f"its {b} has {twice} twice, so its rows cannot be matched by name")
        return Match(np.array([places.get(name, -1) for name in own]), a, b)
    return None


def _may_correspond(a: str, own: Sequence[str], b: str, other: Sequence[str]) -> bool:
    are_words = not (own[0].isdecimal() or other[0].isdecimal())
    if a.casefold() == b.casefold() or are_words:
        return True
    return may_name_rows(a) and may_name_rows(b) and own[0].isdecimal() == other[0].isdecimal()


def _counts(names: Sequence[str]) -> bool:
    first = int(names[0] == "1")
    return all(name == str(row) for row, name in enumerate(names, first))


def _match_images(paths: Sequence[str], theirs: RowNames) -> Match | None:
    named = [n for n in theirs if n.casefold() in FILE_COLUMNS or is_image_name(theirs[n][0])]
    if not named:
        return None
    finder = Finder(theirs[named[0]])
    return Match(np.array([finder.find(path) for path in paths]), PATHS, named[0])


class Finder:
    """Finds a file among paths. Either may be the longer path, and the suffix may differ or lack.

    macOS spells accents in file names otherwise than spreadsheets do, and Windows ignores case.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths, self._exact = paths, {path: row for row, path in enumerate(paths)}
        self._alike: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._endings: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for row, path in enumerate(paths):
            self._alike[parts := _loosely(path)].append(row)
            for start in range(1, len(parts)):
                self._endings[parts[start:]].append(row)

    def find(self, name: str) -> int:
        """Its place, or -1."""
        if name in self._exact:
            return self._exact[name]
        parts = _loosely(name)
        shorter = (self._alike.get(parts[start:]) for start in range(1, len(parts)))
        rows = self._alike.get(parts) or self._endings.get(parts) or next(filter(None, shorter), [])
        if len(rows) > 1:
            suffix = PurePosixPath(name).suffix.casefold()
            rows = [row for row in rows if self._paths[row].casefold().endswith(suffix)] or rows
        if len(rows) > 1:
            first, second = (self._paths[row] for row in rows[:2])
            raise InputError(f"{name} may be {first} or {second}; write its path")
        return rows[0] if rows else -1


def _loosely(name: str) -> tuple[str, ...]:
    name = unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
    return PurePosixPath(name.rpartition(".")[0] if is_image_name(name) else name).parts
