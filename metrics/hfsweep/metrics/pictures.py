"""The matrices behind the scores, drawn."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array

MATRICES = {
    "dci": ("importance", "Importance (DCI)"),
    "mig": ("information", "Mutual information (nats)"),
}


def draw_matrices(details: Mapping[str, Mapping[str, Any]]) -> Figure:
    """From the `details` of DCI and MIG, whichever are there."""
    shown = [name for name in MATRICES if name in details]
    if not shown:
        raise InputError(
            "the plot shows the matrices of the metrics dci and mig. Add one of them to the "
            "metrics."
        )
    rows, columns = np.shape(details[shown[0]][MATRICES[shown[0]][0]])
    size = len(shown) * min(1.6 + 0.5 * columns, 20), min(1.6 + 0.3 * rows, 20)
    figure = Figure(figsize=size, layout="constrained")
    for axes, name in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        key, title = MATRICES[name]
        latents = [f"z{i}" for i in range(rows)]
        heatmap(
            axes, np.array(details[name][key]), latents, details[name]["factors"], "{:.2f}", vmin=0
        )
        axes.set(title=title, xlabel="factor", ylabel="latent")
    return figure


def heatmap(
    axes: Axes,
    values: Array,
    rows: Sequence[str],
    columns: Sequence[str],
    form: str,
    **colours: Any,
) -> None:
    image = axes.imshow(values, colours.pop("cmap", "Blues"), aspect="auto", **colours)
    axes.set_xticks(range(len(columns)), columns, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(rows)), rows, parse_math=False)
    if values.size > 600:
        axes.figure.colorbar(image, ax=axes)
        return
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            dark = np.dot(image.to_rgba(np.array([value]))[0, :3], (0.3, 0.59, 0.11)) < 0.5
            ink = "white" if dark else "black"
            axes.text(column, row, form.format(value), ha="center", va="center", size=7, color=ink)
