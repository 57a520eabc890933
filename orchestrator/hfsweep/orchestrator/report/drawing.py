"""The look that all figures share."""

from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes

from hfsweep.datasets.factors import Array

# Okabe and Ito's colours, which the colour-blind can tell apart; markers differ too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vP*"
STYLE = {
    "font.size": 9,
    "axes.titlesize": "medium",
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
    """Each strip is uint8 [images, height, width, channels], and makes a row."""
    height, width = (side + 2 for side in strips[0].shape[1:3])
    sheet = np.full((len(strips), height, max(map(len, strips)), width, 3), 255, np.uint8)
    for row, strip in enumerate(strips):
        sheet[row, 1:-1, : len(strip), 1:-1] = strip.swapaxes(0, 1)
    axes.imshow(sheet.reshape(len(strips) * height, -1, 3), interpolation="none")
    axes.set_yticks((np.arange(len(labels)) + 0.5) * height, labels)
    axes.set(xticks=[], title=title, frame_on=False)
    axes.tick_params(length=0)
