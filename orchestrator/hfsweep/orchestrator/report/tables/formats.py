"""Tables as text. In every format, a user's label stays text."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple, Self

import pandas as pd

BOLD = (
    "Bold marks the best method of a column and those that follow it, until a 95% interval shows "
    "one to be worse."
)


class Remark(NamedTuple):
    """A word beside a number, and the sentence that explains it under a table in LaTeX."""

    word: str
    sentence: str


class Entry(str):
    """A number as plain text. It keeps its parts, which HTML and LaTeX set apart."""

    value: str
    spread: str
    remarks: Sequence[Remark]
    bold: bool
    link: str

    def __new__(
        cls,
        value: str,
        spread: str = "",
        remarks: Sequence[Remark] = (),
        bold: bool = False,
        link: str = "",
    ) -> Self:
        words = f"({', '.join(remark.word for remark in remarks)})" if remarks else ""
        entry = super().__new__(cls, " ".join(filter(None, [value, spread, words])))
        entry.value, entry.spread, entry.remarks = value, spread, remarks
        entry.bold, entry.link = bold, link
        return entry


class Heading(str):
    """A column's name under that of its group. Plain text leaves out a group that is the only one."""

    group: str
    name: str

    def __new__(cls, group: str, name: str, is_only_group: bool = False) -> Self:
        heading = super().__new__(cls, name if is_only_group else f"{group}: {name}")
        heading.group, heading.name = group, name
        return heading


def spans(header: Sequence[str]) -> list[tuple[str, int]]:
    """The upper line of a header: each group with its number of columns. Empty if it has none."""
    groups = [getattr(text, "group", "") for text in header]
    return [(group, len([*run])) for group, run in groupby(groups)] if any(groups) else []


def is_bold(text: str) -> bool:
    return isinstance(text, Entry) and text.bold


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    references: int = 0  # how many of the last rows are reference rows
    dataset: str | None = None  # if it is about one alone


def csv(frame: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def defuse(value: object) -> object:
        return (
            f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
        )

    text = frame.select_dtypes(exclude=["number", "bool"]).columns
    risky = [name for name in text if any(defuse(v) is not v for v in frame[name].tolist())]
    safe = frame.assign(**{column: frame[column].map(defuse) for column in risky})
    return str(safe.rename(columns=defuse).to_csv(index=False)).encode()


def plain(table: Table) -> str:
    lines = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        [table.title, *("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)]
    )


def markdown(tables: Sequence[Table], notes: Sequence[str], links: Mapping[str, str] = {}) -> str:
    """`links` gives the address for an entry's link."""

    def escape(text: str) -> str:
        return re.sub(r"[\\`*_<>&|~$#]|\](?=\()", r"\\\g<0>", text)

    def linked(text: str) -> str:
        address = links.get(text.link) if isinstance(text, Entry) else None
        return f"[{escape(text)}]({address})" if address else escape(text)

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(map(linked, cells)) + " |"

    def block(table: Table) -> str:
        head = f"**{escape(table.title)}**\n", line(table.header), "|---" * len(table.header) + "|"
        return "\n".join([*head, *map(line, table.rows)])

    return "\n\n".join([*map(block, tables), *map(escape, notes)]) + "\n"
