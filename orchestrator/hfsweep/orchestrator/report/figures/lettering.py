"""Users' labels in a finished figure: their formulas, and scripts that the usual font lacks."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from hfsweep.orchestrator.report.tables.typesetting import as_text

FONT = "DejaVu Sans"  # it comes with matplotlib


def letter(figure: Figure) -> str:
    """Prepare every text for drawing, and return the characters that no installed font has."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        labels = [label.get_text() for label in axis.get_ticklabels()]
        if any("$" in label for label in labels):  # drawing asks the axis for them again
            axis.set_ticks(axis.get_ticklocs(), list(map(as_text, labels)))
    texts = figure.findobj(Text)
    for text in texts:
        text.set_text(as_text(text.get_text()))
    used = {c for text in texts for c in text.get_text() if c.isprintable()}
    lacking = used - _characters(font_manager.findfont(FONT), used)
    fonts, lacking = _fonts_for(frozenset(lacking))
    for text in texts if fonts else ():
        text.set(fontfamily=[FONT, *fonts], fontweight="normal")  # they may have no bold
    return "".join(sorted(lacking))


def _characters(file: str, wanted: set[str]) -> set[str]:
    with suppress(OSError, RuntimeError):  # a font that cannot be read has none
        font = font_manager.get_font(file)
        return {character for character in wanted if font.get_char_index(ord(character))}
    return set()


@cache
def _fonts_for(characters: frozenset[str]) -> tuple[list[str], set[str]]:
    """A few fonts that have these characters, and those that are left.

    The system is asked afresh, as matplotlib's own list lacks fonts that were installed later.
    """
    left, names = set(characters), list[str]()
    if not left:
        return names, left
    bundled = Path(font_manager.findfont(FONT)).with_name("STIXGeneral.ttf")
    has = {f: _characters(f, left) for f in [*sorted(font_manager.findSystemFonts()), str(bundled)]}
    while has:
        file = max(has, key=lambda f: (len(has[f] & left), "Sans" in f, "Regular" in f))
        if not (found := has.pop(file) & left):
            break
        with suppress(OSError, RuntimeError, NotImplementedError):  # such as a bitmap font
            font_manager.fontManager.addfont(file)
            names.append(font_manager.get_font(file).family_name)
            left -= found
    return names, left
