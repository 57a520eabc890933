"""Tables as LaTeX that needs only booktabs, and fits a page of the article class."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

from hfsweep.orchestrator.report.formats import BOLD, Table, is_bold

WIDTH, GAP = 76, 2  # of a line and between columns, in digits of \small
WIDEST_LABEL, WIDEST_CELL = 34, 28  # longer ones wrap
HEIGHT, FRAME = 30, 5  # lines of one float, and of a table's title, header and rules

SPECIAL = {c: "\\" + c for c in "&%$#_{}"} | {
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
GREEK = [
    "alpha",
    "beta",
    "gamma",
    "delta",
    "epsilon",
    "zeta",
    "eta",
    "theta",
    "iota",
    "kappa",
    "lambda",
    "mu",
    "nu",
    "xi",
    "pi",
    "rho",
    "sigma",
    "tau",
    "upsilon",
    "phi",
    "chi",
    "psi",
    "omega",
    "Gamma",
    "Delta",
    "Theta",
    "Lambda",
    "Xi",
    "Pi",
    "Sigma",
    "Upsilon",
    "Phi",
    "Psi",
    "Omega",
]
SYMBOLS = {
    "PLUS-MINUS SIGN": "pm",
    "MULTIPLICATION SIGN": "times",
    "MICRO SIGN": "mu",
    "INFINITY": "infty",
}
SYMBOLS |= {
    "LESS-THAN OR EQUAL TO": "le",
    "GREATER-THAN OR EQUAL TO": "ge",
    "ALMOST EQUAL TO": "approx",
}
SYMBOLS |= {"RIGHTWARDS ARROW": "to", "GREEK SMALL LETTER FINAL SIGMA": "varsigma"}
SYMBOLS |= {
    f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.upper().replace('MBD', 'MD')}": name
    for name in GREEK
}
SPECIAL |= {unicodedata.lookup(name): f"$\\{macro}$" for name, macro in SYMBOLS.items()}
SPECIAL |= {"\u2212": "$-$", "\u03bf": "o"}
# What pdfLaTeX reads in its default encoding: these, and ASCII letters under these accents.
KNOWN = set("ßæÆœŒøØłŁ°²³¹§©\u2013\u2014\u2018\u2019\u201c\u201d\u2026\u0131")
ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
ATOM = rf"(?:\\(?:{'|'.join(dict.fromkeys(SYMBOLS.values()))}|ell|varepsilon|varphi)(?![a-zA-Z])|[A-Za-z0-9=+\-.,()/])"
SCRIPT = rf"(?:{ATOM}|\{{{ATOM}+\}})"
MATH = re.compile(
    rf"(\$(?:{ATOM}(?:_{SCRIPT})?(?:\^{SCRIPT})? ?)+\$)"
)  # nothing that could run or break


def escape(text: str) -> str:
    """Simple formulas such as $\\beta_1$ are kept; all else is text."""
    parts = MATH.split(unicodedata.normalize("NFC", text))
    return "".join(
        part
        if index % 2 and re.search(r"[\\_^]|^\$\w\$$", part)
        else "".join(map(_character, part))
        for index, part in enumerate(parts)
    )


def _character(character: str) -> str:
    base, *marks = list(unicodedata.normalize("NFD", character))
    if marks and base.isascii() and base.isalpha() and set(marks) <= ACCENTS.keys():
        for mark in marks:
            base = f"\\{ACCENTS[mark]}{{{base}}}"
        return base
    return SPECIAL.get(character, character)


def engine_note(source: str) -> str:
    """Empty if pdfLaTeX will do."""
    others = [c for c in dict.fromkeys(source) if not c.isascii() and c not in KNOWN]
    if not others:
        return ""
    return (
        f"The LaTeX has characters such as {''.join(others[:3])}, so compile it with XeLaTeX or LuaLaTeX "
        "and a font that has them (fontspec; xeCJK for Chinese, Japanese and Korean)."
    )


def latex(tables: Sequence[Table], notes: Sequence[str]) -> str:
    floats: list[list[str]] = [[]]
    used = 0
    for height, lines in (part for table in tables for part in _tabulars(table)):
        if used and used + height > HEIGHT + FRAME:
            floats.append([])
            used = 0
        floats[-1] += lines
        used += height
    has_bold = any(is_bold(text) for table in tables for row in table.rows for text in row)
    caption, body = escape(" ".join([*notes, *[BOLD] * has_bold])), []
    for index, lines in enumerate(floats):
        body += [r"\begin{table}", r"\centering\small\setlength{\tabcolsep}{4pt}", *lines]
        body += [rf"\caption{{{'Continued.' if index else caption}}}", r"\end{table}"]
        body += [r"\clearpage"] * (index % 12 == 11)  # LaTeX holds few floats at once
    source = "\n".join([*body, ""])
    return (
        "".join(
            f"% {line}\n" for line in (r"Needs \usepackage{booktabs}.", engine_note(source)) if line
        )
        + source
    )


def _width(text: str) -> float:
    def of(character: str) -> float:
        if character in " .,:;()[]iljft-":
            return 0.65
        is_wide = character in "mw±+=" or character.isupper() or not character.isascii()
        return 1.65 if is_wide else 1.05

    return sum(map(of, text)) * (1.15 if is_bold(text) else 1)


def _tabulars(table: Table) -> Iterator[tuple[int, list[str]]]:
    """A table that is too wide or too long is cut into several, each with its labels and its height."""
    widths = [max(map(_width, column)) for column in zip(table.header, *table.rows, strict=True)]
    limits = [WIDEST_LABEL, *[WIDEST_CELL] * (len(widths) - 1)]
    groups, used = list[list[int]](), float(WIDTH)
    for at in range(1, len(widths)):
        needed = min(widths[at], limits[at]) + GAP
        if used + needed > WIDTH:
            groups.append([0])
            used = min(widths[0], limits[0]) + GAP
        groups[-1].append(at)
        used += needed
    for columns in groups:
        kinds = "".join(
            rf"p{{{limits[at] / 2:g}em}}" if widths[at] > limits[at] else "c" if at else "l"
            for at in columns
        )
        heights = [
            max(math.ceil(_width(row[at]) / limits[at]) for at in columns) for row in table.rows
        ]
        pages = zip(accumulate(heights), table.rows, heights, strict=True)
        for _, page in groupby(pages, lambda each: (each[0] - 1) // HEIGHT):
            _, part, own_heights = zip(*page, strict=True)
            rows = [table.header, *part]
            header, *body = (" & ".join(_entry(row[at]) for at in columns) + r" \\" for row in rows)
            title = rf"\textbf{{{escape(table.title)}}}\par\smallskip"
            begin, end = rf"\begin{{tabular}}{{{kinds}}}", r"\end{tabular}\par\medskip"
            yield (
                FRAME + sum(own_heights),
                [title, begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", end],
            )


def _entry(text: str) -> str:
    indented = r"\quad " * text.startswith(" ") + re.sub(
        r"(?<![^ }])-(?=\d)", "$-$", escape(text.strip())
    )
    return rf"\textbf{{{indented}}}" if is_bold(text) else indented
