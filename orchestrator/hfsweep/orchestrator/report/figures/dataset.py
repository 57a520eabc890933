"""A look at a dataset under a training distribution, for `hfsweep data show`."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure, SubFigure

from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets import Correlation, Dataset, Sampler
from hfsweep.datasets.factors import MISSING
from hfsweep.metrics.representation import standardized
from hfsweep.orchestrator.report.figures.drawing import COLOURS, share_colours, show_grid, styled

ACROSS, SAMPLE = 16, 20_000


def coverage(data: Dataset, correlation: Correlation, draws: int) -> dict[str, float]:
    """Expected values, for that many draws with replacement."""
    chances, complete = Sampler(data, correlation).chances, (data.factors != MISSING).all(1)
    cells = np.unique(data.factors[complete], axis=0, return_inverse=True)[1].ravel()
    seen = (1 - (1 - np.bincount(cells, chances[complete]).clip(max=1)) ** draws).sum()
    return {
        "rows": len(chances),
        "effective_sample_size": float(1 / (chances**2).sum()),
        "images_never_drawn": float(((1 - chances) ** draws).mean()),
        "cells_never_seen": float(1 - seen / math.prod(data.description.space.sizes)),
    }


@styled
def draw_dataset(data: Dataset, correlation: Correlation, title: str, out: Path) -> None:
    space = data.description.space
    sampler = Sampler(data, correlation)
    chances = sampler.chances
    pairs = [(a, b) for a, b, _ in correlation.pairs]
    pairs += [(region[0][0], region[1][0]) for region in correlation.holdout if len(region) > 1]
    pairs = list(dict.fromkeys(pairs))
    count = len(space.names)
    heights = [2.9]  # inches, of the contact sheet, traversals, marginals and joint tables
    if count:
        heights += [0.65 * count + 0.35, 1.9 * math.ceil(count / 6)]
    if pairs:
        heights.append(2.5 * math.ceil(len(pairs) / 5))
    figure = Figure(figsize=(11, sum(heights) + 0.7), layout="constrained")
    figure.suptitle(title, size="medium", weight="bold")
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    rows = sampler.draw(stream(0, "contact sheet"), 4 * ACROSS)
    if data.description.is_image:
        title = "Images as training draws them"
        show_grid(parts[0].subplots(), np.split(data.observations(rows), 4), title=title)
    else:
        sample = sampler.draw(stream(0, "sample"), min(SAMPLE, 10**7 // data.description.shape[0]))
        vectors = standardized(data.observations(sample))
        title = "Rows as training draws them, standardised"
        show_grid(parts[0].subplots(), [vectors[: len(rows)]], title=title)
    if count:
        if data.description.is_image:
            strips = [_traversal(data, rows[0], column) for column in range(count)]
            title = "Each factor, with the others held as still as the data allows"
        else:
            strips = [_class_means(vectors, factor) for factor in data.factors[sample].T]
            title = "The features' means in each class of each factor, lowest first"
        show_grid(parts[1].subplots(), strips, space.names, title)
        _marginals(parts[2], data, chances)
    for part in parts[:2]:
        share_colours(part.axes)
    if pairs:
        _joint_tables(parts[3], data, chances, pairs)
    figure.savefig(out, dpi=130, bbox_inches="tight")


def _class_means(vectors: Array, factor: Array) -> Array:
    classes = np.setdiff1d(factor, [MISSING])
    means = [vectors[factor == each].mean(0) for each in classes]
    return np.array(means).reshape(len(classes), vectors.shape[1])


def _traversal(data: Dataset, start: int, column: int) -> Array:
    sizes = data.description.space.sizes
    distance = (
        abs(np.delete(data.factors - data.factors[start], column, 1)) / np.delete(sizes, column)
    ).sum(1)
    present = np.setdiff1d(data.factors[:, column], [MISSING])
    values = present[np.unique(np.linspace(0, len(present) - 1, ACROSS).round().astype(int))]
    nearest = [np.where(data.factors[:, column] == v, distance, np.inf).argmin() for v in values]
    return data.observations(np.array(nearest))


def _ticks(data: Dataset, column: int) -> tuple[list[int], list[str]]:
    values = data.description.space.values[column]
    at = list(range(0, len(values), math.ceil(len(values) / 6)))
    return at, [
        f"{values[i]:.3g}" if isinstance(values[i], float) else str(values[i])[:12] for i in at
    ]


def _marginals(part: SubFigure, data: Dataset, chances: Array) -> None:
    space = data.description.space
    part.suptitle("Marginals in training (dashed: uniform)", size="medium")
    for column, (name, size) in enumerate(zip(space.names, space.sizes, strict=True)):
        axes = part.add_subplot(math.ceil(len(space.names) / 6), 6, column + 1, xlabel=name)
        shares = np.bincount(data.factors[:, column].astype(int) + 1, chances, size + 1)[
            1:
        ]  # less the missing
        axes.bar(range(size), shares, color=COLOURS[0])
        axes.axhline(1 / size, color="black", linestyle="--", linewidth=0.8)
        axes.set_xticks(*_ticks(data, column), rotation=45, ha="right")


def _joint_tables(
    part: SubFigure, data: Dataset, chances: Array, pairs: list[tuple[str, str]]
) -> None:
    space = data.description.space
    part.suptitle("Joint probabilities (grey: never drawn)", size="medium")
    for index, (first, second) in enumerate(pairs):
        a, b = space.column(first), space.column(second)
        joint = np.zeros((space.sizes[a], space.sizes[b]))
        np.add.at(joint, (data.factors[:, a], data.factors[:, b]), chances)
        axes = part.add_subplot(
            math.ceil(len(pairs) / 5), 5, index + 1, ylabel=first, xlabel=second, facecolor="0.7"
        )
        image = axes.imshow(
            np.ma.masked_equal(joint, 0), "Blues", aspect="auto", origin="lower", vmin=0
        )
        part.colorbar(image, ax=axes)
        axes.set_yticks(*_ticks(data, a))
        axes.set_xticks(*_ticks(data, b), rotation=45)
