"""What each cell's best model has learned (Figure 7, and more)."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hfsweep.core.errors import InputError
from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.orchestrator.report.best_trial import STOPS, BestTrial
from hfsweep.orchestrator.report.cells import Key
from hfsweep.orchestrator.report.figures.drawing import COLOURS, Drawn, panels, show_grid

Winners = Mapping[Key, BestTrial]
Rows = list[dict[str, Any]]
SCATTERED, MOST_FACTORS = 400, 8
# Not rasterised: a PDF would take a page-sized buffer for each panel.
DOTS: Any = {
    "marker": "o",
    "linestyle": "",
    "color": COLOURS[0],
    "alpha": 0.5,
    "markeredgewidth": 0,
}


def _each_cell(
    winners: Winners,
    size: tuple[float, float],
    draw: Callable[[Axes, BestTrial], Rows],
    caption: str,
    turned: bool = False,
) -> Drawn | None:
    """Methods down and correlations across, as in the table, or `turned` the other way."""
    if not winners:
        return None
    down, along = (1, 2) if turned else (2, 1)
    lines, columns = (list(dict.fromkeys(key[part] for key in winners)) for part in (down, along))
    across = min(len(columns), 6)
    figure, axes = panels(math.ceil(len(columns) / across) * len(lines), across, *size)
    rows, unused = [], set(axes.flat)
    for key, winner in winners.items():
        _, correlation, method = key
        band, column = divmod(columns.index(key[along]), across)
        panel = axes[band * len(lines) + lines.index(key[down]), column]
        unused.remove(panel)
        about = {"correlation": correlation, "method": method, "trial_id": winner.trial_id}
        rows += [about | row for row in draw(panel, winner)]
        panel.set_title(f"{method}, {correlation}")
    for panel in unused:
        panel.set_visible(False)
    return Drawn(figure, pd.DataFrame(rows), caption)


def _decodable(winners: Winners) -> Winners:
    return {key: winner for key, winner in winners.items() if winner.has_decoder}


def _nearest(winners: Winners) -> str:
    return any(winner.has_features for winner in winners.values()) * (
        " The models were trained on a network's features, so each picture is the real image "
        "whose features are nearest to the decoded ones."
    )


def traversals(winners: Winners) -> Drawn | None:
    def draw(panel: Axes, winner: BestTrial) -> Rows:
        show_grid(
            panel, winner.traversal_pictures, [f"{name} z{z}" for name, z in winner.latents.items()]
        )
        return [
            {"factor": name, "latent": z, "from": winner.stops(z)[0], "to": winner.stops(z)[-1]}
            for name, z in winner.latents.items()
        ]

    caption = (
        "Each cell's best seed. For each factor, the latent that tells most about it is moved "
        "across its range. For vectors, each line is how the features change at one stop."
    )
    return _each_cell(_decodable(winners), (3.3, 2.2), draw, caption + _nearest(winners))


def importance(winners: Winners) -> Drawn | None:
    def draw(panel: Axes, winner: BestTrial) -> Rows:
        assert winner.importance
        matrix, names = winner.importance[0].T, winner.importance[1]
        panel.imshow(matrix, "Blues", vmin=0, vmax=1, aspect="auto")
        panel.set_yticks(range(len(matrix)), names)
        panel.set(
            xticks=range(0, matrix.shape[1], math.ceil(matrix.shape[1] / 10)), xlabel="latent"
        )
        return [
            {"factor": names[f], "latent": z, "importance": v}
            for (f, z), v in np.ndenumerate(matrix)
        ]

    scored = {key: winner for key, winner in winners.items() if winner.importance is not None}
    drawn = _each_cell(
        scored,
        (2.9, 1.9),
        draw,
        "DCI's importance of each latent for each factor, of each cell's best seed.",
    )
    if drawn:
        image = next(panel.images[0] for panel in drawn.figure.axes if panel.images)
        drawn.figure.colorbar(
            image, ax=drawn.figure.axes, label="importance", shrink=0.5, aspect=30
        )
    return drawn


def factors(winners: Winners) -> Drawn | None:
    def draw(panel: Axes, winner: BestTrial) -> Rows:
        values, rows = winner.scored.numbers()[0][:SCATTERED], []
        shown = list(winner.latents.items())[:MOST_FACTORS]
        codes = winner.codes[:SCATTERED, [z for _, z in shown]]
        across = np.arange(len(shown)) + 0.08 + 0.84 * _from_0_to_1(values[:, : len(shown)])
        panel.plot(across.ravel(), _from_0_to_1(codes).ravel(), markersize=1.5, **DOTS)
        panel.vlines(np.arange(1, len(shown)), 0, 1, color="0.8", linewidth=0.8)
        panel.set_xticks(
            np.arange(len(shown)) + 0.5, [f"{name}\nz{z}" for name, z in shown], size=7
        )
        panel.set(xlim=(0, len(shown)), yticks=[])
        panel.tick_params(length=0)
        for (name, z), x, y in zip(shown, values.T, codes.T, strict=False):
            rows += [
                {"factor": name, "latent": z, "value": a, "code": b}
                for a, b in zip(x, y, strict=True)
            ]
        return rows

    labelled = {key: winner for key, winner in winners.items() if winner.scored.factor_names}
    most = max((len(winner.latents) for winner in labelled.values()), default=0)
    caption = (
        "Each cell's best seed: each factor (across) against the latent that tells most about it (up). A thin "
        "line is a factor found."
    )
    return _each_cell(labelled, (max(2.4, 0.6 * min(most, MOST_FACTORS)), 1.35), draw, caption)


def _from_0_to_1(columns: Array) -> Array:
    low, high = np.nanmin(columns, 0), np.nanmax(columns, 0)
    return np.asarray((columns - low) / np.where(high > low, high - low, 1))


def supports(winners: Winners) -> Drawn | None:
    def draw(panel: Axes, winner: BestTrial) -> Rows:
        wanted = [name for name in winner.tied_factors if name in winner.latents]
        wanted += winner.latents
        by_latent = {winner.latents[name]: name for name in reversed(wanted)}
        order = [
            *(winner.latents[name] for name in wanted),
            *np.argsort(-winner.codes.std(0)).tolist(),
        ]
        first, second = list(dict.fromkeys(order))[:2]
        x, y = winner.codes[:1000, [first, second]].T
        panel.plot(x, y, markersize=1.8, **DOTS)
        across, up = (f"z{z} {by_latent.get(z, '')}" for z in (first, second))
        panel.set(xlabel=across, ylabel=up)
        return [
            {"x_latent": first, "y_latent": second, "x": a, "y": b}
            for a, b in zip(x, y, strict=True)
        ]

    caption = (
        "Two latents of each cell's best seed, on the scored rows. Where the factors are "
        "independent, a model that has separated them fills a rectangle, and one that has mixed "
        "them a sheared shape."
    )
    plane = {key: winner for key, winner in winners.items() if winner.codes.shape[1] > 1}
    return _each_cell(plane, (2.3, 2.2), draw, caption, turned=True)


def gallery(winners: Winners) -> Drawn | None:
    def draw(panel: Axes, winner: BestTrial) -> Rows:
        codes, strips = {}, {}
        with suppress(InputError, OSError):  # the report must not need the data
            data = winner.dataset(download=False)
            rows = stream(0, "gallery").integers(len(data.factors), size=STOPS)
            strips["data"] = data.observations(rows)
            codes["reconstructed"] = winner.encode(strips["data"])
        codes["interpolated"] = np.linspace(winner.codes[0], winner.codes[1], STOPS)
        codes["prior samples"] = stream(0, "prior").standard_normal((STOPS, winner.codes.shape[1]))
        strips |= {name: winner.vae.generate(z) for name, z in codes.items()}
        show_grid(panel, [winner.drawable(strip) for strip in strips.values()], list(strips))
        return [
            {"row": name, "image": index} | {f"z{i}": value for i, value in enumerate(z)}
            for name, batch in codes.items()
            for index, z in enumerate(batch)
        ]

    caption = "Each cell's best seed: reconstructions, a line between two codes, and samples of the unit Gaussian."
    return _each_cell(_decodable(winners), (3.4, 1.65), draw, caption + _nearest(winners))
