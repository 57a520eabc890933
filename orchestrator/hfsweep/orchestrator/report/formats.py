"""Tables as text. In every format, a user's label stays text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break it would start an optional argument, as would *
    "]": "{]}",
    "*": "{*}",
}
GREEK = {"\u03b1": "alpha", "\u03b2": "beta", "\u03b3": "gamma", "\u03c3": "sigma"}
LATEX |= {letter: f"$\\{name}$" for letter, name in GREEK.items()}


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
    safe = frame.assign(**{column: frame[column].map(defuse) for column in text})
    return str(safe.rename(columns=defuse).to_csv(index=False)).encode()


def plain(table: Table) -> str:
    lines = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        [table.title, *("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)]
    )


def markdown(tables: Sequence[Table], notes: Sequence[str]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_<>&|~$#]|\](?=\()", r"\\\g<0>", text)

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(map(escape, cells)) + " |"

    def block(table: Table) -> str:
        head = f"**{escape(table.title)}**\n", line(table.header), "|---" * len(table.header) + "|"
        return "\n".join([*head, *map(line, table.rows)])

    return "\n\n".join([*map(block, tables), *map(escape, notes)]) + "\n"


def latex(tables: Sequence[Table], notes: Sequence[str]) -> str:
    def escape(text: str) -> str:
        return text.translate(str.maketrans(LATEX))

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(escape, cells)) + r" \\"

    lines = [r"% Needs \usepackage{booktabs}.", r"\begin{table}", r"\centering\small"]
    for table in tables:
        lines += [rf"\begin{{tabular}}{{l{'c' * (len(table.header) - 1)}}}", r"\toprule"]
        lines += [
            rf"\multicolumn{{{len(table.header)}}}{{l}}{{\textbf{{{escape(table.title)}}}}} \\"
        ]
        lines += [line(table.header), r"\midrule", *map(line, table.rows), r"\bottomrule"]
        lines += [r"\end{tabular}\par\medskip"]
    return "\n".join([*lines, rf"\caption{{{escape(' '.join(notes))}}}", r"\end{table}", ""])
