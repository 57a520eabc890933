"""How the latents of each method's best model relate to the factors, and to each other."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hfsweep.core.types import Array
from hfsweep.orchestrator.report.figures.drawing import COLOURS, GREY, WARNING, Drawn, colour_bar
from hfsweep.orchestrator.report.figures.matching import Match, closest
from hfsweep.orchestrator.report.figures.models import (
    COLLAPSE,
    STRENGTH,
    Rows,
    Winners,
    each_model,
    latent_label,
    short,
)
from hfsweep.orchestrator.report.figures.winners import BestTrial

SCATTERED, MOST_FACTORS, MOST_LATENTS = 400, 8, 16
MOST_LEVELS = 12  # an ordered factor with more is scattered, and more classes go unnamed
MOST_NAMED = 16  # panels whose classes are named, as each name takes time to draw
QUANTILES = {"p5": 5, "q25": 25, "median": 50, "q75": 75, "p95": 95}
# Not rasterised: a PDF would take a page-sized buffer for each panel.
DOTS: Any = {"marker": "o", "linestyle": "", "alpha": 0.5, "markeredgewidth": 0}


def importance(winners: Winners) -> Drawn | None:
    def draw(panel: Axes, winner: BestTrial) -> Rows:
        assert winner.importance
        matrix, names = winner.importance[0].T, winner.importance[1]
        shown = np.sort(np.argsort(-matrix.sum(0), kind="stable")[:MOST_LATENTS])
        panel.imshow(matrix[:, shown], "Blues", vmin=0, vmax=1, aspect="auto")
        panel.set_yticks(range(len(matrix)), list(map(short, names)))
        panel.set_xticks(range(len(shown)), shown, rotation=90 * (len(shown) > 10), size=8)
        is_cut = len(shown) < matrix.shape[1]
        panel.set_xlabel(
            f"the top {len(shown)} of {matrix.shape[1]:,} latents" if is_cut else "latent"
        )
        return [
            {"factor": names[f], "latent": z, "importance": v}
            for (f, z), v in np.ndenumerate(matrix)
        ]

    scored = {key: winner for key, winner in winners.items() if winner.importance is not None}
    caption = (
        "It shows how much DCI's trees rely on each latent to predict each factor. A disentangled "
        "model has one dark square in each row, and no two in a column."
    )
    if drawn := each_model(scored, (3.4, 1.9), draw, caption):
        image = next(panel.images[0] for panel in drawn.figure.axes if panel.images)
        colour_bar(image, drawn.figure.axes, label="importance")
    return drawn


def factors(winners: Winners) -> Drawn | None:
    labelled = {key: winner for key, winner in winners.items() if winner.matches}
    if not labelled:
        return None
    width = max(_slots(winner)[-1] for winner in labelled.values())
    names_classes = len(labelled) <= MOST_NAMED
    first = next(iter(labelled.values()))
    names = [name for at in range(len(first.matches)) for name in _class_names(first, at).values()]
    height = 1.8 + 0.06 * names_classes * max(map(len, names), default=0)
    caption = (
        "It shows each factor (across) against the latent that follows it most closely (up, on a "
        "scale of its own), in the rows that metrics were fitted on. A class "
        "has a box for the middle half of its rows, and a line for 90% of them: the latent tells "
        "classes apart if these do not overlap. A quantity is found if its dots lie on a thin "
        f"curve. {STRENGTH}"
    )
    if len(first.matches) > MOST_FACTORS:
        caption += f" Only the first {MOST_FACTORS} factors are shown."
    draw = partial(_draw_factors, names_classes=names_classes)
    return each_model(labelled, (max(2.4, width), height), draw, caption)


def _class_names(winner: BestTrial, column: int) -> dict[float, str]:
    """By their values. It is empty for a factor that is better drawn as a quantity."""
    scored, name = winner.scored, winner.scored.factor_names[column]
    values = scored.numbers()[0][:, column]
    levels = np.unique(values[~np.isnan(values)]).tolist()
    if len(levels) > MOST_LEVELS:
        return dict.fromkeys(levels, "") if name in scored.unordered else {}
    return {v: short(winner.value_name(column, v), 14) for v in levels}


def _slots(winner: BestTrial) -> Array:
    """Where each factor's part of the panel begins and ends, in inches."""
    counts = [len(_class_names(winner, at)) for at in range(len(winner.matches[:MOST_FACTORS]))]
    return np.cumsum([0, *np.clip(0.16 * np.array(counts) + 0.2, 1.3, 2.4)])


def _draw_factors(panel: Axes, winner: BestTrial, names_classes: bool) -> Rows:
    """All factors share one pair of axes, which is many times faster than one for each."""
    matches = closest(winner.scored.factor_names, winner.strengths)[:MOST_FACTORS]
    if winner.collapsed:
        panel.text(0.5, 0.5, COLLAPSE, ha="center", color=WARNING)
        panel.set(xticks=[], yticks=[])
        return [{"factor": match.factor, "strength": 0} for match in matches]
    edges, rows, ticks = _slots(winner), [], dict[float, str]()
    for column, match in enumerate(matches):
        values = winner.scored.numbers()[0][:, column]
        known, left, right = ~np.isnan(values), edges[column] + 0.1, edges[column + 1] - 0.1
        values, codes = values[known], winner.codes[known, match.latent]
        colour, about = COLOURS[0] if match.holds else GREY, match._asdict()
        if classes := _class_names(winner, column):
            places = left + (right - left) * (np.arange(len(classes)) + 0.5) / len(classes)
            boxes = np.array(
                [np.percentile(codes[values == v], [*QUANTILES.values()]) for v in classes]
            )
            _draw_boxes(
                panel, places, min(0.1, 0.35 * (right - left) / len(classes)), boxes, colour
            )
            ticks |= {at: name for at, name in zip(places, classes.values(), strict=True) if name}
            rows += [
                about | {"value": value, "class": name} | dict(zip(QUANTILES, box, strict=True))
                for (value, name), box in zip(classes.items(), boxes, strict=True)
            ]
        else:
            x, y = values[:SCATTERED], codes[:SCATTERED]
            across = left + (right - left) * _from_0_to_1(x)
            panel.plot(across, _from_0_to_1(y), markersize=1.8, color=colour, **DOTS)
            rows += [about | {"value": a, "code": b} for a, b in zip(x, y, strict=True)]
        doubt = _doubt(winner, match)
        text = f"{short(match.factor)}\nz{match.latent}: {match.strength:.2f}\n{doubt}".strip()
        ink = WARNING if doubt else "black"
        panel.text((left + right) / 2, 1.6, text, ha="center", va="top", size=8.5, color=ink)
    panel.vlines(edges[1:-1], -0.06, 1.6, color="0.8", linewidth=0.8)
    ticks = ticks if names_classes else {}
    is_long = max(map(len, ticks.values()), default=0) > 3
    panel.set_xticks(list(ticks), list(ticks.values()), size=8, rotation=90 * is_long)
    panel.set(xlim=(0, edges[-1]), ylim=(-0.06, 1.64), yticks=[])
    return rows


def _doubt(winner: BestTrial, match: Match) -> str:
    if not match.holds:
        return "no latent holds it"
    return "decoder ignores it" if match.latent in winner.ignored else ""


def _draw_boxes(panel: Axes, places: Array, reach: float, boxes: Array, colour: str) -> None:
    lowest, low, middle, high, highest = _from_0_to_1(boxes).T
    panel.vlines(places, lowest, highest, color=colour, linewidth=0.9)
    panel.vlines(places, low, high, color=colour, linewidth=144 * reach, alpha=0.45)
    panel.hlines(middle, places - reach, places + reach, color=colour, linewidth=1.5)


def _from_0_to_1(values: Array) -> Array:
    return np.asarray((values - values.min()) / (np.ptp(values) or 1))


def supports(winners: Winners) -> Drawn | None:
    def draw(panel: Axes, winner: BestTrial) -> Rows:
        tied = [each for each in winner.matches if each.factor in winner.tied_factors]
        order = [each.latent for each in tied if each.holds] + winner.ranked_latents
        first, second = list(dict.fromkeys(order))[:2]
        x, y = winner.codes[:1000, [first, second]].T
        panel.plot(x, y, markersize=1.8, color=COLOURS[0], **DOTS)
        panel.set(xlabel=latent_label(winner, first), ylabel=latent_label(winner, second))
        if lost := "\n".join(f"no latent holds {short(e.factor)}" for e in tied if not e.holds):
            backdrop = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}
            panel.text(
                0.03, 1, lost, va="top", color=WARNING, bbox=backdrop, transform=panel.transAxes
            )
        return [
            {"x_latent": first, "y_latent": second, "x": a, "y": b}
            for a, b in zip(x, y, strict=True)
        ]

    plane = {key: winner for key, winner in winners.items() if winner.codes.shape[1] > 1}
    caption = (
        "It shows two latents on the rows that metrics were fitted on: those of the factors that "
        "training correlated, or "
        "else the first two that hold a factor. If two factors are independent and the model has "
        "separated them, the dots fill an upright rectangle, or a grid for classes. If it has mixed "
        "them, the shape is turned or sheared."
    )
    if any(winner.matches for winner in plane.values()):
        caption += f" {STRENGTH}"
    return each_model(plane, (2.4, 2.35), draw, caption, methods_across=True)
