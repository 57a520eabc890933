"""The look that all figures share."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

from hfsweep.core.types import Array

# Okabe and Ito's colours, which the colour-blind can tell apart; markers differ too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY, WARNING = "#777777", "#B34700"
MOST_FEATURES = 400  # of a heat map; a longer vector shows every so many
MARKERS = "osD^vP*X<>"
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": "medium",
    "axes.titley": 1,  # or each drawing measures the whole panel to place its title
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # labels are users' text
    "axes.formatter.use_mathtext": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3
}
styled = matplotlib.rc_context(STYLE)


def show_grid(
    axes: Axes, strips: Sequence[Array], labels: Sequence[str] = (), title: str = ""
) -> None:
    """Each strip holds observations, and makes a row."""
    if strips[0].ndim == 2:
        _show_vectors(axes, strips, labels, title)
        return
    strips = [visible(strip) for strip in strips]
    height, width = (side + 2 for side in strips[0].shape[1:3])
    sheet = np.full((len(strips), height, max(map(len, strips)), width, 3), 255, np.uint8)
    for row, strip in enumerate(strips):
        sheet[row, 1:-1, : len(strip), 1:-1] = strip.swapaxes(0, 1)
    axes.imshow(sheet.reshape(len(strips) * height, -1, 3), interpolation="none")
    axes.set_yticks((np.arange(len(labels)) + 0.5) * height, labels)
    axes.set(xticks=[], title=title, frame_on=False, anchor="N")
    axes.tick_params(length=0)


def visible(images: Array) -> Array:
    """With one or three channels: two get an empty third, and of more the first three are shown."""
    if images.shape[-1] == 2:
        return np.concatenate([images, np.zeros_like(images[..., :1])], axis=-1)
    return images[..., :3]


def _show_vectors(axes: Axes, strips: Sequence[Array], labels: Sequence[str], title: str) -> None:
    """As a heat map: a line for each standardised vector, and a gap between strips."""
    features = strips[0].shape[1]
    shown = [strip[:, :: math.ceil(features / MOST_FEATURES)] for strip in strips]
    gap = np.full((1, shown[0].shape[1]), np.nan)
    sheet = np.vstack([part for strip in shown for part in (strip, gap)][:-1])
    reach = float(np.nanquantile(abs(sheet), 0.99)) or 1
    extent = -0.5, features - 0.5, len(sheet), 0
    axes.imshow(
        sheet, "RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="none", extent=extent
    )
    heights = np.array([len(strip) + 1 for strip in strips])
    axes.set_yticks((heights.cumsum() - (heights + 1) / 2)[: len(labels)], labels)
    axes.set(xlabel="feature", title=title, frame_on=False)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.tick_params(length=0)


def share_colours(panels: Sequence[Axes]) -> None:
    """One scale and one colour bar for the heat maps that `show_grid` drew in these panels."""
    maps = [image for axes in panels for image in axes.images if len(image.get_shape()) == 2]
    if maps:
        # The middle one's, so that a model that has blown up does not bleach the others.
        reach = sorted(image.get_clim()[1] for image in maps)[len(maps) // 2]
        for image in maps:
            image.set_clim(-reach, reach)
        colour_bar(maps[0], panels, label="standard deviations", extend="both")


def colour_bar(image: AxesImage, panels: Sequence[Axes], **look: Any) -> None:
    """At the top, and of one size however many panels share it."""
    figure = panels[0].get_figure(root=True)
    assert figure
    shrink = min(1, 2.5 / figure.get_figheight()) if figure is panels[0].figure else 1
    panels[0].figure.colorbar(image, ax=panels, shrink=shrink, anchor=(0, 1), pad=0.02, **look)


class Drawn(NamedTuple):
    figure: Figure
    numbers: pd.DataFrame
    caption: str


def panels(
    rows: int, columns: int, width: float, height: float, **sharing: Any
) -> tuple[Figure, Array]:
    """Sizes are a panel's, in inches."""
    figure = Figure(figsize=(columns * width + 0.8, rows * height + 0.6), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def laid_out(figure: Figure, dpi: int) -> Bbox:
    """Fix its layout, and give the box around it, in inches. `savefig` would find both anew for
    each format, which takes longer than the drawing."""
    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    return figure.get_tightbbox(canvas.get_renderer()).padded(0.1)


def line_style(index: int) -> dict[str, Any]:
    dashes = ("-", "--", ":")[index // len(COLOURS) % 3]
    return {
        "color": COLOURS[index % 7],
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": dashes,
        "markersize": 4,
    }


def log_ticks(axes: Axes, values: Iterable[float]) -> None:
    """A logarithmic x axis, labelled at the values that were tried."""
    at = sorted(set(values))
    if at[0] > 0:
        axes.set_xscale("log")
    else:
        axes.set_xscale("symlog", linthresh=min((abs(v) for v in at if v), default=1))
    places = axes.xaxis.get_transform().transform(np.array(at))
    kept = [0]
    for index, place in enumerate(places):
        if place - places[kept[-1]] > np.ptp(places) / 6.5:  # or the labels would touch
            kept.append(index)
    axes.set_xticks([at[i] for i in kept], [f"{at[i]:.4g}".replace("e+0", "e") for i in kept])
    axes.minorticks_off()


def legend(figure: Figure, title: str) -> None:
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.get_lines()}
    named = {label: line for label, line in lines.items() if not label.startswith("_child")}
    figure.legend(list(named.values()), list(named), loc="outside right upper", title=title)
    figure.set_figwidth(figure.get_figwidth() + 0.6 + 0.075 * max(map(len, [title, *named])))
