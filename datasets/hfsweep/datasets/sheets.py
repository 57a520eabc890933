"""CSV files as people and spreadsheets save them."""

import csv
import math
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING_TEXT
from hfsweep.datasets.meaning.labels import read_split
from hfsweep.datasets.numerals import Ambiguous, decimal_mark, is_number, number

SUFFIXES = (".csv", ".tsv", ".txt")
HEADER_WITHIN = 50  # lines
Row = tuple[int, list[str]]  # a line's number, and its cells
IsHeader = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Sheet:
    """The rows of a file, or some of them."""

    path: Path
    columns: Mapping[str, Sequence[str]]  # by lower-case name
    lines: Sequence[int]  # where each row stands in the file
    separator: str

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        return f"{self.path}:{self.lines[row]}"

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.place(row)}: {message}")

    def text(self, name: str) -> Sequence[str]:
        for row, cell in enumerate(self.columns[name]):
            if _is_missing(cell):
                raise self.error(row, f"{name} has no value" + (f" ({cell!r})" if cell else ""))
        return self.columns[name]

    def is_text(self, name: str) -> bool:
        """Unless most of its values are numbers; then all must be."""
        cells = [cell for cell in self.columns[name] if not _is_missing(cell)]
        return 2 * sum(not is_number(cell) for cell in cells) >= max(len(cells), 1)

    def matrix(self, names: Sequence[str]) -> Array:
        """[rows, names] of finite numbers."""
        cells = [self.columns[name] for name in names]
        with suppress(ValueError):  # the usual spelling, at once; Python would take 1_0 for ten
            values = np.array(cells, float).T
            odd = "_." if self.separator == ";" else "_"  # there, 1.200 may be over a thousand
            if np.isfinite(values).all() and not any(m in "".join(c) for c in cells for m in odd):
                return values
        for name in names:
            self.text(name)
        return np.stack([self.numbers(name) for name in names], axis=1)

    def numbers(self, name: str) -> Array:
        """With NaN where there is no value."""
        cells = self.columns[name]
        for row, cell in enumerate(cells):
            if not _is_missing(cell) and (not is_number(cell) or "inf" in cell.casefold()):
                raise self.error(row, f"{name} is {cell!r}, not a finite number")
        mark = decimal_mark(
            cells, self.separator, (c for each in self.columns.values() for c in each[:20])
        )
        if isinstance(mark, Ambiguous):
            raise self.error(mark.row, f"{name} {mark.problem}")
        return np.array([math.nan if _is_missing(cell) else number(cell, mark) for cell in cells])

    def labels(self, name: str) -> Array:
        """Numbers, or text in lower case."""
        if not self.is_text(name):
            return self.numbers(name)
        cells, spellings = self.columns[name], dict[str, str]()
        for cell in dict.fromkeys(cells):
            loosely = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
            if (first := spellings.setdefault(loosely, cell)) != cell and not _is_missing(cell):
                problem = f"{name} has both {first!r} and {cell!r}; spell it one way, or rename them if they differ"
                raise self.error(cells.index(cell), problem)
        return np.array([sys.intern(cell.casefold()) for cell in cells], object)

    def split(self) -> Array:
        return read_split(np.array(self.columns["split"]), lambda row: f"line {self.lines[row]}")


def _is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING_TEXT


def read_sheet(path: Path, is_header: IsHeader, expected: str | None) -> Sheet:
    """The header is the first row that `is_header` accepts, and it shows the separator."""
    (sheet,) = read_sheets(path, is_header, expected, sys.maxsize)
    return sheet


def read_sheets(
    path: Path, is_header: IsHeader, expected: str | None, cells: int
) -> Iterator[Sheet]:
    """In parts of about so many cells. If nothing is `expected`, any full row of names will do."""
    try:
        header_line, separator, names = _find_header(path, is_header, expected)
        rows = (row for row in _rows(path, separator) if row[0] > header_line)
        width, found = _width(names), False
        while part := list(islice(rows, max(1, cells // width))):
            for line, row in part:
                if len(row) < width or any(row[width:]):
                    count = "fewer" if len(row) < width else "more"
                    problem = f"this row has {count} cells than the header has names"
                    raise InputError(f"{path}:{line}: {problem}")
            lines, body = zip(*part, strict=True)
            columns = zip(names, zip(*body, strict=False), strict=False)
            named = {
                name or f"unnamed: {at}": c
                for at, (name, c) in enumerate(columns)
                if name or any(c)
            }
            yield Sheet(path, named, lines, separator)
            found = True
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8; save it as 'CSV UTF-8'") from None
    except (OSError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if not found:
        raise InputError(f"{path} has no rows below its header")


def _find_header(
    path: Path, is_header: IsHeader, expected: str | None
) -> tuple[int, str, list[str]]:
    named: list[tuple[int, int, str, list[str]]] = []
    full: list[tuple[int, int, str, list[str]]] = []
    for separator in ",;\t|" + " " * (path.suffix.lower() == ".txt"):
        top: list[Row] = []
        with suppress(csv.Error):  # under another separator, a wide row is one overlong cell
            for line, cells in islice(_rows(path, separator), HEADER_WITHIN):
                top.append((line, [" ".join(cell.split()).casefold() for cell in cells]))
        usual = max(Counter(_width(n) for _, n in top).most_common(1), default=(0, 0))[0]
        # Cells of another kind of file may hold spaces, so spaces separate only where nothing else does.
        if separator == " " and (full or any(len(each[3]) > 1 for each in named)):
            break
        for index, (line, names) in enumerate(top):
            below = {_width(cells) for _, cells in top[index + 1 :]}
            if (
                separator in " \t"
                and below == {_width(names) + 1}
                and _heads_rows(names, top[index + 1][1])
            ):
                names = ["", *names]  # as in CelebA's lists and R's tables, the row names have none
            candidate = line, -len(names), separator, names
            if is_header(names):
                named.append(candidate)
            elif not expected and 1 < usual <= min(_width(names), sum(map(bool, names)) + 1):
                full.append(candidate)
    if not named and not full:
        raise InputError(f"{path}: found no header row with {expected or 'two or more columns'}")
    line, _, separator, names = min(named or full)
    given = [name for name in names if name]
    numbers = [name for name in given if is_number(name)]
    if (
        not named
        and 2 * len(numbers) > len(given)
        and numbers != list(map(str, range(len(numbers))))
    ):
        raise InputError(
            f"{path}:{line}: this row holds numbers; put a row of column names above it"
        )
    if repeated := [name for name, count in Counter(given).items() if count > 1]:
        raise InputError(f"{path}:{line}: two columns are named {repeated[0]!r}")
    return line, separator, names


def _heads_rows(names: list[str], below: list[str]) -> bool:
    """Unlike a count or a title, which stands above another row of words."""
    return not any(map(is_number, names)) and (any(map(is_number, below)) or "." in below[0])


def _width(cells: list[str]) -> int:
    return max(index for index, cell in enumerate(cells) if cell) + 1


def _rows(path: Path, separator: str) -> Iterator[Row]:
    with path.open(encoding="utf-8-sig") as file:
        lines = (unicodedata.normalize("NFC", line) for line in file)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for row in reader:
            if any(cells := list(map(str.strip, row))):
                yield reader.line_num, cells
