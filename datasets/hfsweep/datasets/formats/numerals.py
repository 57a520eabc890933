"""A column of numbers as people write them: with a decimal comma, or with marks between thousands."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

SPACED = re.compile(r"[+-]?[1-9]\d{0,2}([ '\u2019\u00a0\u202f]\d{3})+([.,]\d+)?")
GROUPED = {  # by the decimal mark
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?"),
}
# Such as (1.5), 1.5-, <0.05, $3, 12% and 1.5 kg.
AMOUNT = re.compile(
    r"[(<>\u2264\u2265~$€£¥ +-]*\d[\d,]*(\.\d+)? ?[)%€-]?|[+-]?\d+[.,]\d+ ?[^\d\s]{1,5}"
)
OTHER = {".": ",", ",": "."}


class Ambiguous(NamedTuple):
    row: int
    problem: str


def number(cell: str, decimal: str) -> float | None:
    cell = cell.replace("\u2212", "-")
    if SPACED.fullmatch(cell):
        cell = re.sub(r"[^\d.,+-]", "", cell)
    if GROUPED[decimal].fullmatch(cell):
        cell = cell.replace(OTHER[decimal], "")
    try:  # Python would take 1_0 for ten
        return None if "_" in cell or OTHER[decimal] in cell else float(cell.replace(",", "."))
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    return any(number(cell, decimal) is not None for decimal in OTHER)


def evident_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that most of these cells need in order to be numbers."""
    fits = [(number(cell, ".") is not None) - (number(cell, ",") is not None) for cell in cells]
    return None if not sum(fits) else "." if sum(fits) > 0 else ","


def decimal_mark(cells: Sequence[str], usual: str | None) -> str | Ambiguous:
    """Of cells that are numbers under one mark or the other. `usual` is the file's, if known."""
    marked = {row: cell for row, cell in enumerate(cells) if "," in cell or "." in cell}
    if not marked or (usual == "." and not any("," in cell for cell in marked.values())):
        return "."
    misfits = {
        mark: next((row for row, cell in marked.items() if number(cell, mark) is None), None)
        for mark in OTHER
    }
    if misfits["."] is not None and misfits[","] is not None:
        first, second = sorted((misfits["."], misfits[","]))
        problem = f"has both {cells[first]!r} and {cells[second]!r}; use one decimal mark only"
        return Ambiguous(second, problem)
    fitting = [mark for mark, row in misfits.items() if row is None]
    if len(fitting) == 1:
        grouped = [row for row, cell in marked.items() if OTHER[fitting[0]] in cell]
        # One 1,234 among fractions is as likely a slip of the decimal mark.
        if grouped and all(is_number_both_ways(cells[row]) for row in grouped):
            largest = max(
                abs(number(c, fitting[0]) or 0) for c in cells if OTHER[fitting[0]] not in c
            )
            if largest < 100:
                return _two_readings(grouped[0], cells, "use one decimal mark only")
        return fitting[0]
    marks = {mark for cell in marked.values() for mark in OTHER if mark in cell}
    has_hundreds = any(len(cell) > 2 and cell.isdecimal() for cell in cells)
    if len(marks) == 1 and (usual in marks or not (usual or has_hundreds)):
        return marks.pop()
    return _two_readings(next(iter(marked)), cells, "write that")


def is_number_both_ways(cell: str) -> bool:
    return all(number(cell, decimal) is not None for decimal in OTHER)


def _two_readings(row: int, cells: Sequence[str], advice: str) -> Ambiguous:
    cell = cells[row]
    readings = f"{re.sub('[.,]', '', cell)} or {float(cell.replace(',', '.')):g}"
    return Ambiguous(row, f"is {cell!r}, which may be {readings}; {advice}")
