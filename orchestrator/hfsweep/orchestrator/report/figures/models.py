"""The layout of the figures that have a panel for each method's best model."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from hfsweep.orchestrator.report.figures.drawing import WARNING, Drawn, panels
from hfsweep.orchestrator.report.figures.matching import HOLDS
from hfsweep.orchestrator.report.figures.winners import BestTrial
from hfsweep.orchestrator.spec.plan import Cell

Winners = Mapping[Cell, BestTrial]
Rows = list[dict[str, Any]]
WIDEST = 12  # inches, which a page shows at full size
COLLAPSE = "No latent varies."
STRENGTH = (
    "A number says how well the latent tells the factor, from 0 to 1: the root of the share of the "
    f"factor's variance that it explains. A latent holds a factor from {HOLDS} on."
)


def each_model(
    winners: Winners,
    size: tuple[float, float],
    draw: Callable[[Axes, BestTrial], Rows],
    caption: str,
    methods_across: bool = False,
) -> Drawn | None:
    """Methods go down and correlations across, as in the table, unless there is one correlation."""

    if not winners:
        return None
    several = len({correlation for _, correlation, _ in winners}) > 1
    down, along = (1, 2) if methods_across or not several else (2, 1)
    lines, columns = (list(dict.fromkeys(key[part] for key in winners)) for part in (down, along))
    bands = math.ceil(len(columns) / max(1, WIDEST // size[0]))
    across = math.ceil(len(columns) / bands)
    figure, axes = panels(bands * len(lines), across, *size)
    rows, unused = [], set(axes.flat)
    for key, winner in winners.items():
        _, correlation, method = key
        band, column = divmod(columns.index(key[along]), across)
        panel = axes[band * len(lines) + lines.index(key[down]), column]
        unused.remove(panel)
        about = {"correlation": correlation, "method": method, "trial_id": winner.trial_id}
        rows += [about | row | {"collapsed": winner.collapsed} for row in draw(panel, winner)]
        title = method + (f" ({correlation})" if several else "") + ", collapsed" * winner.collapsed
        ink = WARNING if winner.collapsed else "black"
        panel.set_title(title, weight="bold", loc="left", color=ink)
    for panel in unused:
        panel.set_visible(False)
    return Drawn(figure, pd.DataFrame(rows), f"Each panel is a method's best seed. {caption}")


def latent_label(winner: BestTrial, latent: int) -> str:
    """Its number, and a line for each of the two factors that it holds most strongly."""
    if not (names := winner.scored.factor_names):
        return f"z{latent}"
    own = winner.strengths[latent]
    held = [f"{short(names[at])} {own[at]:.2f}" for at in (-own).argsort()[:2] if own[at] >= HOLDS]
    return f"z{latent}: " + ("\n".join(held) or "no factor")


def short(name: str, most: int = 16) -> str:
    """Cut in the middle, since names of one family differ at either end."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most + most // 2 :]}"
