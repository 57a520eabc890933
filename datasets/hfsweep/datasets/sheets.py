"""CSV files as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from hfsweep.datasets.errors import InputError
from hfsweep.datasets.factors import Array

MISSING = {"", "na", "n/a", "#n/a", "nan", "null"}
HEADER_WITHIN = 50  # lines


@dataclass(frozen=True)
class Sheet:
    path: Path
    columns: dict[str, list[str]]  # by lower-case name
    lines: list[int]  # where each row stands in the file

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.path}:{self.lines[row]}: {message}")

    def text(self, name: str) -> list[str]:
        for row, cell in enumerate(self.columns[name]):
            if cell.casefold() in MISSING:
                raise self.error(row, f"{name} has no value" + (f" ({cell!r})" if cell else ""))
        return self.columns[name]

    def numbers(self, name: str) -> Array:
        values = [_number(cell) for cell in self.text(name)]
        for row, value in enumerate(values):
            if value is None or not np.isfinite(value):
                raise self.error(row, f"{name} is {self.columns[name][row]!r}, not a finite number")
        cells = self.columns[name]
        comma, point = (next((i for i, c in enumerate(cells) if m in c), None) for m in ",.")
        if comma is not None and point is not None:
            both = f"{cells[comma]!r} and {cells[point]!r}"
            raise self.error(
                max(comma, point), f"{name} has both {both}; use one decimal mark only"
            )
        return np.array(values)

    def labels(self, name: str) -> Array:
        """Numbers if most cells are numbers (then all must be), or else text."""
        cells = self.text(name)
        if 2 * sum(_number(cell) is not None for cell in cells) > len(cells):
            return self.numbers(name)
        spellings: dict[str, str] = {}
        for row, cell in enumerate(cells):
            loosely = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
            if (first := spellings.setdefault(loosely, cell)) != cell:
                raise self.error(row, f"{name} has both {first!r} and {cell!r}; spell it one way")
        return np.array(list(map(str.casefold, cells)))


def _number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return None


def read_sheet(path: Path, is_header: Callable[[list[str]], bool], expected: str) -> Sheet:
    """The header is the first row that `is_header` accepts, and it shows the separator."""
    try:
        text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
        candidates = [
            (line, -len(names), separator, names)
            for separator in ",;\t|"
            for line, cells in islice(_rows(text, separator), HEADER_WITHIN)
            if is_header(names := [re.sub(r"\s+", " ", cell).casefold() for cell in cells])
        ]
        if not candidates:
            raise InputError(f"{path}: found no header row with {expected}")
        header_line, _, separator, names = min(candidates)
        rows = {line: cells for line, cells in _rows(text, separator) if line > header_line}
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8; save it as 'CSV UTF-8'") from None
    except (OSError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path}:{header_line}: two columns are named {repeated[0]!r}")
    if not rows:
        raise InputError(f"{path} has no rows below its header")
    width = max(index for index, name in enumerate(names) if name) + 1
    for line, cells in rows.items():
        if any(cells[width:]):
            raise InputError(f"{path}:{line}: this row has more cells than the header has names")
        cells += [""] * (width - len(cells))
    columns = {name: [row[i] for row in rows.values()] for i, name in enumerate(names) if name}
    return Sheet(path, columns, list(rows))


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells
