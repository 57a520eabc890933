"""What each cell's best model has learned (Figure 7, and more)."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes

from hfsweep.datasets import InputError
from hfsweep.datasets.streams import stream
from hfsweep.orchestrator.report.cells import Key
from hfsweep.orchestrator.report.figures.drawing import COLOURS, Drawn, panels, show_grid
from hfsweep.orchestrator.report.winners import STOPS, Winner
from hfsweep.trainer.vae import as_input

Winners = Mapping[Key, Winner]
Rows = list[dict[str, Any]]


def _each_cell(
    winners: Winners, size: tuple[float, float], draw: Callable[[Axes, Winner], Rows], caption: str
) -> Drawn | None:
    if not winners:
        return None
    correlations, methods = (list(dict.fromkeys(key[part] for key in winners)) for part in (1, 2))
    across = min(len(correlations), 6)
    bands = -(-len(correlations) // across)
    figure, axes = panels(bands * len(methods), across, *size)
    rows = []
    for (_, correlation, method), winner in winners.items():
        band, column = divmod(correlations.index(correlation), across)
        panel = axes[band * len(methods) + methods.index(method), column]
        about = {"correlation": correlation, "method": method, "trial_id": winner.trial_id}
        rows += [about | row for row in draw(panel, winner)]
        panel.set_title(f"{method}, {correlation}")
    for panel in axes.flat:
        panel.set_visible(panel.has_data())
    return Drawn(figure, pd.DataFrame(rows), caption)


def traversals(winners: Winners) -> Drawn | None:
    def draw(panel: Axes, winner: Winner) -> Rows:
        show_grid(panel, winner.traversals, [f"{name} z{z}" for name, z in winner.latents.items()])
        return [
            {"factor": name, "latent": z, "from": winner.stops(z)[0], "to": winner.stops(z)[-1]}
            for name, z in winner.latents.items()
        ]

    caption = "Each cell's best seed. For each factor, the latent that tells most about it is moved across its range."
    return _each_cell(winners, (3.3, 2.2), draw, caption)


def importance(winners: Winners) -> Drawn | None:
    def draw(panel: Axes, winner: Winner) -> Rows:
        matrix = np.asarray(winner.importance).T
        panel.imshow(matrix, "Blues", vmin=0, vmax=1, aspect="auto")
        panel.set_yticks(range(len(matrix)), winner.factor_names)
        panel.set(xticks=range(0, matrix.shape[1], -(-matrix.shape[1] // 10)), xlabel="latent")
        return [
            {"factor": winner.factor_names[f], "latent": z, "importance": v}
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


def supports(winners: Winners) -> Drawn | None:
    def draw(panel: Axes, winner: Winner) -> Rows:
        pairs = winner.sweep.trials[winner.trial_id].recipe.correlation.pairs
        wanted = [*(pairs[0][:2] if pairs else ()), *winner.latents]
        by_latent = {winner.latents[name]: name for name in reversed(wanted)}
        order = [
            *(winner.latents[name] for name in wanted),
            *np.argsort(-winner.codes.std(0)).tolist(),
        ]
        first, second = list(dict.fromkeys(order))[:2]
        x, y = winner.codes[:1000, [first, second]].T
        panel.scatter(x, y, s=3, color=COLOURS[0], alpha=0.5, linewidths=0, rasterized=True)
        across, up = (f"z{z} {by_latent.get(z, '')}" for z in (first, second))
        panel.set(xlabel=across, ylabel=up)
        return [
            {"x_latent": first, "y_latent": second, "x": a, "y": b}
            for a, b in zip(x, y, strict=True)
        ]

    caption = "Two latents of each cell's best seed, on the scored images. A factorised support fills a rectangle."
    return _each_cell(
        {k: w for k, w in winners.items() if w.codes.shape[1] > 1}, (2.3, 2.2), draw, caption
    )


def gallery(winners: Winners) -> Drawn | None:
    def draw(panel: Axes, winner: Winner) -> Rows:
        source, codes, strips = winner.sweep.trials[winner.trial_id].recipe.dataset, {}, {}
        with suppress(InputError):  # the report must not need the data
            if source.is_ready():
                data = source.load()
                strips["images"] = data.images(
                    stream(0, "gallery").integers(len(data.factors), size=STOPS)
                )
                with torch.inference_mode():
                    codes["reconstructed"] = winner.model(as_input(strips["images"])).numpy()
        codes["interpolated"] = np.linspace(winner.codes[0], winner.codes[1], STOPS)
        codes["prior samples"] = stream(0, "prior").standard_normal((STOPS, winner.codes.shape[1]))
        strips |= {name: winner.decode(z) for name, z in codes.items()}
        show_grid(panel, list(strips.values()), list(strips))
        return [
            {"row": name, "image": index} | {f"z{i}": value for i, value in enumerate(z)}
            for name, batch in codes.items()
            for index, z in enumerate(batch)
        ]

    caption = "Each cell's best seed: reconstructions, a line between two codes, and samples of the unit Gaussian."
    return _each_cell(winners, (3.4, 1.65), draw, caption)
