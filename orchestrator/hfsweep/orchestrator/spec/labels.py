"""What tells a method's configurations apart: their labels, and which lie at their grid's edge."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

Settings = Mapping[str, Any]  # under flat names, such as `kl.beta`


def label_of(settings: Settings, names: Collection[str]) -> str:
    """The named settings as text, such as `kl.beta=4 hfs.gamma=30`."""

    def text(value: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        # Six figures, unless the spec spelled out a few more.
        forms = f"{value:g}", f"{value:.12g}"
        return next((form for form in forms if float(form) == value), forms[0])

    return " ".join(f"{name}={text(value)}" for name, value in settings.items() if name in names)


def varied_names(grid: Sequence[Settings]) -> set[str]:
    """The settings that give each of these configurations a label of its own."""
    seen: dict[str, set[str]] = defaultdict(set)
    for settings in grid:
        for name, value in settings.items():
            seen[name].add(repr(value))
    varied = {name for name, values in seen.items() if len(values) > 1}
    terms_of: dict[str, set[str | None]] = defaultdict(set)
    for settings in grid:
        terms_of[label_of(settings, varied - {"terms"})].add(settings.get("terms"))
    needs_terms = "" in terms_of or any(len(terms) > 1 for terms in terms_of.values())
    return varied if needs_terms else varied - {"terms"}


def edges(grid: Sequence[Settings], names: Collection[str]) -> list[tuple[str, ...]]:
    """For each configuration, the numeric settings in which it has the lowest or highest value.

    It is compared with those that differ from it in that setting alone, or with all if there are
    none. Zero is no edge, since nothing lies beyond it.
    """
    found: list[list[str]] = [[] for _ in grid]
    for name in sorted(names):
        others = {*names} - {name, "terms"}
        members = [
            (at, settings[name], label_of(settings, others))
            for at, settings in enumerate(grid)
            if type(settings.get(name)) in (int, float)
        ]
        lines: dict[str | None, set[float]] = defaultdict(set)
        for _, value, line in members:
            lines[line].add(value)
            lines[None].add(value)
        ends = {line: (min(each), max(each)) for line, each in lines.items() if len(each) > 1}
        for at, value, line in members:
            if value and value in ends.get(line, ends.get(None, ())):
                found[at].append(name)
    return [tuple(each) for each in found]
