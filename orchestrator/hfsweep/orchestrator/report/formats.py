"""Tables as text. In every format, a user's label stays text."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import pandas as pd

BOLD = "Bold: the best of a column, and those that a 95% interval does not tell from it."


class Entry(str):
    """A table's text, with what richer formats can show of it."""

    bold: bool
    link: str

    def __new__(cls, text: str, bold: bool = False, link: str = "") -> Self:
        entry = super().__new__(cls, text)
        entry.bold, entry.link = bold, link
        return entry


def is_bold(text: str) -> bool:
    return isinstance(text, Entry) and text.bold


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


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
