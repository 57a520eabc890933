"""The names of rows, and matching one file's rows to another's by them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.factors import MAX_CLASSES
from hfsweep.datasets.formats.column import Column
from hfsweep.datasets.formats.images import is_image_name

FILE_COLUMNS = ("file", "file_name", "filename", "file name", "path", "image", "image_id", "img")
INDEX = re.compile(r"idx|index|_index|level_0|#|\.\.\.1|unnamed: ?\d+(\.\d+)?|__index_level_\d+__")
ID = re.compile(r"ids?|.+[ _.-]ids?|geneid|barcode")
NUMBERING = re.compile(r".+[ _.-](idx|index)|rowid|row|no\.?|nr|sample|cell|name|image_name")
GROUP_WORDS = {"subject", "participant", "person", "patient", "donor", "animal", "mouse"}
GROUP_WORDS |= {"video", "recording", "session", "run"}
# What scanpy, Seurat and scater add to the table of cells.
QUALITY = re.compile(
    r"(log1p_)?(total_counts|n_genes|n_counts|n_umis?|pct_counts|ncount|nfeature)(_.+)?|ngene|numi"
    r"|(percent|pct|frac)[._](mt|mito|ribo|rb|hb|top).*|subsets_.+|size_?factors?"
    r"|(predicted_|scrublet_)?doublets?(_scores?)?|scdblfinder\..+",
    re.IGNORECASE,
)
PATHS = ""  # the key of a folder's own names: each image's path within it
RowNames = Mapping[str, Sequence[str]]  # by the column that holds them


def may_be_group(name: str) -> bool:
    """By its name alone, as `patient`, `mouse_id` and `MouseID` may."""
    name = re.sub(r"(?<=[a-z])I[Dd]$", "_id", name).casefold()
    return bool(ID.fullmatch(name)) or name in GROUP_WORDS


def may_name_rows(name: str) -> bool:
    folded = name.casefold()
    return (
        is_index(name)
        or may_be_group(name)
        or bool(NUMBERING.fullmatch(folded))
        or folded in FILE_COLUMNS
    )


def is_index(name: str) -> bool:
    """Of a column that pandas or R added unasked."""
    return bool(INDEX.fullmatch(name.casefold()))


def names_rows(column: Column) -> bool:
    """An index, an id, a file's name or a caption. An id that recurs, such as a person's, is a class."""
    name = column.name.casefold()
    if column.is_index or is_index(name) or name in ("id", "file"):
        return True
    if may_name_rows(column.name) and _tells_rows_apart(column):
        return True
    return not column.is_numeric and column.distinct > max(MAX_CLASSES, len(column) / 2)


def is_discrete(column: Column) -> bool:
    """Whether it holds words or whole numbers, as ids do."""
    return not column.is_numeric or not any(re.search(r"[.,]\d*[1-9]", c) for c in column.text())


def _tells_rows_apart(column: Column) -> bool:
    return column.distinct == len(column) and is_discrete(column)


def names_in(column: Column) -> list[str]:
    """With one spelling for 7, 7.0 and 007."""
    names = [cell.removesuffix(".0") for cell in column.text()]
    plain = [name.lstrip("0") or "0" if name.isdecimal() else name for name in names]
    return plain if len({*plain}) == len({*names}) else names


def row_names(columns: Iterable[Column]) -> dict[str, list[str]]:
    """Of the columns that could name the rows. Ids and files' names count even if some recur."""

    def could(column: Column) -> bool:
        if column.name.casefold() in FILE_COLUMNS or _tells_rows_apart(column):
            return True
        is_id = may_name_rows(column.name) and is_discrete(column)
        return is_id and column.distinct > 0.9 * len(column)

    return {
        "index" if each.is_index and not may_name_rows(each.name) else each.name: (
            each.text().tolist() if each.name.casefold() in FILE_COLUMNS else names_in(each)
        )
        for each in columns
        if not pa.types.is_nested(each.cells.type) and could(each)
    }


class Match(NamedTuple):
    rows: Array  # for each of our rows, theirs; -1 if they lack it
    ours: str  # the columns that hold the names
    theirs: str


def match_rows(ours: RowNames, theirs: RowNames) -> Match | None:
    """None if one side has no names, so that only their positions can match them."""
    if PATHS in ours and (match := _match_images(ours[PATHS], theirs)):
        return match
    pairs = [(a, b) for a in ours for b in theirs]
    alike = [(a, b) for a, b in pairs if a.casefold() == b.casefold() and not is_index(a)]
    meeting = [(a, b) for a, b in pairs if _meet(a, ours[a], b, theirs[b])]
    # Ids of one name come first, and the indexes that tools add come last.
    ranks = (
        [(a, b) for a, b in alike if may_name_rows(a)],
        [pair for pair in alike if pair in meeting],
        [(a, b) for a, b in meeting if not (_counts(ours[a]) or _counts(theirs[b]))],
        meeting,
    )
    matches = [_match(a, ours[a], b, theirs[b]) for a, b in next(filter(None, ranks), [])]
    for other in matches[1:]:
        if not np.array_equal(other.rows, matches[0].rows):
            raise InputError(
                f"its rows match the data's in one way by {matches[0].theirs}, and in another by "
                f"{other.theirs}; remove the column that does not name them"
            )
    if not matches:
        _require_unnamed(ours, theirs)
    return matches[0] if matches else None


def _meet(a: str, own: Sequence[str], b: str, other: Sequence[str]) -> bool:
    shared = len({*own} & {*other})
    if _counts(own) or _counts(other):  # running numbers meet many others by chance
        may = a.casefold() == b.casefold() or (may_name_rows(a) and may_name_rows(b))
        return may and shared == len(own) and not (_counts(own) and _counts(other))
    are_words = not (own[0].isdecimal() or other[0].isdecimal())
    may = are_words or a.casefold() == b.casefold() or (may_name_rows(a) and may_name_rows(b))
    return may and 2 * shared >= min(len({*own}), len({*other}))


def _match(a: str, own: Sequence[str], b: str, other: Sequence[str]) -> Match:
    if own == other:
        return Match(np.arange(len(own)), a, b)
    if is_index(b) and _counts(other):
        raise InputError(
            f"its rows are numbered in order, and the data's ({a}) are in another; call "
            "both columns `id` to match by them, or remove one to match by position"
        )
    start_apart = _counts(own) and _counts(other) and own[0] != other[0]
    if start_apart or 2 * len({*own} & {*other}) < min(len({*own}), len({*other})):
        raise _unlike(a, own, b, other)
    places = {name: row for row, name in enumerate(other)}
    if len(places) < len(other):
        twice = next(name for row, name in enumerate(other) if places[name] != row)
        raise InputError(
            f"its {b} has {twice} twice, so its rows cannot be matched by name; make each name unique"
        )
    return Match(np.array([places.get(name, -1) for name in own]), a, b)


def _require_unnamed(ours: RowNames, theirs: RowNames) -> None:
    """Position may not stand in for names that failed to meet. Running numbers are no names."""
    for a, b in ((a, b) for a in ours for b in theirs if may_name_rows(b)):
        if _counts(theirs[b]) or not (a == PATHS or may_name_rows(a)):
            continue
        if not _counts(ours[a]) or (is_index(b) and not is_index(a) and theirs[b][0].isdecimal()):
            raise _unlike(a or "first image", ours[a], b, theirs[b])


def _unlike(a: str, own: Sequence[str], b: str, other: Sequence[str]) -> InputError:
    return InputError(
        f"its {b} ({other[0]}, ...) does not name the rows of the data, whose {a} is "
        f"{own[0]}, ...; spell them alike, or remove one column to match by position"
    )


def _counts(names: Sequence[str]) -> bool:
    first = int(names[0] == "1")
    return all(name == str(row) for row, name in enumerate(names, first))


def _match_images(paths: Sequence[str], theirs: RowNames) -> Match | None:
    for column, names in theirs.items():
        has_files = column.casefold() in FILE_COLUMNS or is_image_name(names[0])
        if not has_files and (is_index(column) and names[0].isdecimal()):
            continue
        finder = Finder(names)
        rows = np.array([finder.find(path) for path in paths])
        if has_files or 2 * (rows >= 0).sum() >= len(paths):
            found, counts = np.unique(rows[rows >= 0], return_counts=True)
            if (counts > 1).any() or len({*names}) < len(names):
                name = names[found[counts.argmax()]] if len(found) else names[0]
                raise InputError(
                    f"its {column} does not tell images such as {name} apart; write their paths"
                )
            return Match(rows, PATHS, column)
    return None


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
