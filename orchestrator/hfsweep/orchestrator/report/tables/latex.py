"""Tables for a paper. The LaTeX needs only booktabs, and fits a page of the article class."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, product
from string import ascii_lowercase
from typing import NamedTuple

from hfsweep.orchestrator.report.tables.formats import BOLD, Entry, Remark, Table, is_bold, spans
from hfsweep.orchestrator.report.tables.typesetting import as_text, engine_note, escape

WIDTH, GAP = 76, 2  # of a line and between columns, in digits of \small
WIDEST_LABEL, WIDEST_CELL = 34, 28  # longer ones wrap
HEIGHT, FRAME = 30, 4  # lines of one float, and of a table's header and rules
MARKS = [*ascii_lowercase, *map("".join, product(ascii_lowercase, repeat=2))]


class Float(NamedTuple):
    table: Table
    label: str  # what follows `tab:`
    caption: Sequence[str]  # the sentences after the table's title


def latex(floats: Sequence[Float], warnings: Sequence[str] = ()) -> str:
    """The warnings are for the author, so they become comments."""
    body = []
    for number, lines in enumerate(lines for each in floats for lines in _environments(each)):
        body += [r"\begin{table}", r"\centering", *lines, r"\end{table}"]
        if number % 12 == 11:
            body.append(r"\clearpage")  # LaTeX holds few floats at once
    source = "\n".join([*body, ""])
    comments = [r"Needs \usepackage{booktabs}.", engine_note(source)]
    comments += [f"Check before you publish: {warning}" for warning in warnings]
    return "".join(f"% {line}\n" for text in comments for line in text.splitlines()) + source


def _environments(whole: Float) -> Iterator[list[str]]:
    """The inside of a `table` environment, or of several if the table is too long for a page."""
    table, entries = whole.table, [text for row in whole.table.rows for text in row]
    remarks = dict.fromkeys(r for text in entries if isinstance(text, Entry) for r in text.remarks)
    marks = dict(zip(remarks, MARKS, strict=False))
    title = f"Results on {table.title}" if table.title == table.dataset else table.title
    caption = [f"{title}.", *whole.caption, *([BOLD] if any(map(is_bold, entries)) else [])]
    pages: list[list[str]] = [[]]
    used = 0
    for height, lines in _tabulars(table, marks):
        if used and used + height > HEIGHT + FRAME:
            pages.append([])
            used = 0
        pages[-1] += lines
        used += height
    legend = [rf"\textsuperscript{{{m}}}\,{escape(r.sentence)}" for r, m in marks.items()]
    for index, lines in enumerate(pages):
        text = f"{title}, continued." if index else " ".join(caption)
        label = "" if index else rf"\label{{tab:{whole.label}}}"
        yield [
            rf"\caption{{{escape(text)}}}{label}",
            r"\smallskip\small\setlength{\tabcolsep}{4pt}",
            *lines,
            *([r"{\footnotesize", *legend, r"\par}"] if legend else []),
        ]


def _width(text: str) -> float:
    def of(character: str) -> float:
        if character in " .,:;()[]iljft-":
            return 0.65
        is_wide = character in "mw±+=" or character.isupper() or not character.isascii()
        return 1.65 if is_wide else 1.05

    if isinstance(text, Entry):  # its spread is in smaller type, and one digit may pad it
        value = _width(text.value) * (1.15 if text.bold else 1)
        return 1 + value + 0.88 * _width(f" {text.spread}") + 1.4 * len(text.remarks)
    return sum(map(of, as_text(getattr(text, "name", text))))


def _side_by_side(widths: Sequence[float], line: float) -> list[list[int]]:
    """The columns of each piece of a table. Every piece repeats the first, which holds the labels."""
    pieces, used = list[list[int]](), math.inf
    for at in range(1, len(widths)):
        if used + widths[at] + GAP > line:
            pieces.append([0])
            used = widths[0] + GAP
        pieces[-1].append(at)
        used += widths[at] + GAP
    return pieces


def _tabulars(table: Table, marks: dict[Remark, str]) -> Iterator[tuple[int, list[str]]]:
    """A table that is too wide or too long is cut into pieces, each of which comes with its height."""
    widths = [max(map(_width, column)) for column in zip(table.header, *table.rows, strict=True)]
    limits = [WIDEST_LABEL, *[WIDEST_CELL] * (len(widths) - 1)]
    cuts = [_side_by_side([*map(min, widths, limits)], line) for line in range(WIDTH + 1)]
    digits = [max(map(_whole_digits, column)) for column in zip(*table.rows, strict=True)]
    first_reference = len(table.rows) - table.references
    for columns in min(cuts, key=len):  # the narrowest of the fewest pieces are the most even
        kinds = "".join(
            rf"p{{{limits[at] / 2:g}em}}" if widths[at] > limits[at] else "l" for at in columns
        )
        rows = [
            (r"\midrule " if 0 < index == first_reference else "")
            + " & ".join(_entry(row[at], marks, digits[at]) for at in columns)
            + r" \\"
            for index, row in enumerate(table.rows)
        ]
        heights = [
            max(math.ceil(_width(row[at]) / limits[at]) for at in columns) for row in table.rows
        ]
        begin = [rf"\begin{{tabular}}{{{kinds}}}", r"\toprule"]
        begin += [*_header([table.header[at] for at in columns]), r"\midrule"]
        pages = zip(accumulate(heights), rows, heights, strict=True)
        for _, page in groupby(pages, lambda each: (each[0] - 1) // HEIGHT):
            _, body, own_heights = zip(*page, strict=True)
            end = [r"\bottomrule", r"\end{tabular}\par\smallskip"]
            yield FRAME + sum(own_heights), [*begin, *body, *end]


def _header(header: Sequence[str]) -> Iterator[str]:
    if groups := spans(header):
        yield " & ".join(rf"\multicolumn{{{n}}}{{c}}{{{escape(g)}}}" for g, n in groups) + r" \\"
        ends = zip(groups, accumulate(n for _, n in groups), strict=True)
        yield "".join(rf"\cmidrule(lr){{{end - n + 1}-{end}}}" for (g, n), end in ends if g)
    names = [header[0].capitalize(), *(getattr(text, "name", text) for text in header[1:])]
    yield " & ".join(map(escape, names)) + r" \\"


def _whole_digits(text: str) -> int:
    found = re.match(r"[+-]?(\d+)\.", text) if isinstance(text, Entry) else None
    return len(found[1]) if found else 0


def _entry(text: str, marks: dict[Remark, str], digits: int) -> str:
    if not isinstance(text, Entry):
        return (r"\quad " if text.startswith(" ") else "") + escape(text.strip())
    value, spread = (re.sub(r"(?<!e)-(?=\d)", "$-$", escape(t)) for t in (text.value, text.spread))
    padding = "0" * (digits - (_whole_digits(text) or digits))  # lines the decimal points up
    letters = ",".join(sorted(marks[remark] for remark in text.remarks))
    parts = [
        rf"\phantom{{{padding}}}" if padding else "",
        rf"\textbf{{{value}}}" if text.bold else "--" if value == "-" else value,
        rf"\,{{\scriptsize {spread}}}" if spread else "",
        rf"\textsuperscript{{{letters}}}" if letters else "",
    ]
    return "".join(parts)
