"""Users' labels in LaTeX, and their simple formulas as plain text for pages and figures."""

import re
import unicodedata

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
SPECIAL |= {"\u2212": "$-$", "\u03bf": "o", "²": r"\textsuperscript{2}", "“": "``", "”": "''"}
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


LETTERS = {macro: unicodedata.lookup(name) for name, macro in SYMBOLS.items()}
LETTERS |= {"ell": "\u2113", "varepsilon": LETTERS["epsilon"], "varphi": LETTERS["phi"]}
SCRIPTS = {
    "_": str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"),
    "^": str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"),
}


def _is_formula(part: str) -> bool:
    """Two prices, as in "$5-$6", are none."""
    return bool(re.search(r"[\\_^]|^\$\w\$$", part))


def as_text(label: str) -> str:
    """With its simple formulas in Unicode, such as β₁-VAE."""

    def script(found: re.Match[str]) -> str:
        text = found[2].strip("{}")
        return text.translate(SCRIPTS[found[1]]) if text.isdigit() else found[1] + text

    def formula(found: re.Match[str]) -> str:
        if not _is_formula(found[0]):
            return found[0]
        letters = re.sub(r"\\([a-zA-Z]+)", lambda macro: LETTERS[macro[1]], found[0][1:-1])
        return re.sub(r"([_^])(\{.*?\}|.)", script, letters)

    return MATH.sub(formula, label)


def escape(text: str) -> str:
    """Simple formulas such as $\\beta_1$ are kept; all else is text."""
    parts = MATH.split(unicodedata.normalize("NFC", text))
    return "".join(
        part if index % 2 and _is_formula(part) else "".join(map(_character, part))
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
