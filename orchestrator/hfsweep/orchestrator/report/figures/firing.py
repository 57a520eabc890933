"""The rows or images on which the latents of a sparse code fire most."""

import numpy as np
from matplotlib.axes import Axes

from hfsweep.core.types import Array
from hfsweep.metrics.representation import is_sparse
from hfsweep.orchestrator.report.figures.drawing import Drawn, show_grid
from hfsweep.orchestrator.report.figures.models import Rows, Winners, each_model, short
from hfsweep.orchestrator.report.figures.winners import BestTrial

LATENTS, EXAMPLES = 8, 6


def firing(winners: Winners) -> Drawn | None:
    sparse = {key: winner for key, winner in winners.items() if _fires(winner)}
    caption = (
        "For latents of a sparse code, it shows the rows on which each fires most, strongest first, "
        "and in brackets how often it fires. Rows are the dataset's, counted from 0. The figure's "
        "CSV file has their activations and factors."
    )
    if not all(map(_has_images, sparse.values())):
        caption += (
            " Under a row's number is its value of the factor that the latent follows most closely, "
            "and darker is stronger."
        )
    return each_model(sparse, (5.6, 0.5 + 0.45 * LATENTS), _draw, caption)


def _fires(winner: BestTrial) -> bool:
    """Codes from elsewhere can be sparse too. So can raw pixels, but those are no latents."""
    if winner.scored.rows is None or winner.parameters.get("encoder") == "raw":
        return False
    return bool(winner.codes.any()) and ("top_k.k" in winner.parameters or is_sparse(winner.codes))


def _has_images(winner: BestTrial) -> bool:
    return winner.data is not None and (winner.data.description.is_image or winner.has_features)


def _draw(panel: Axes, winner: BestTrial) -> Rows:
    codes, rows, names = winner.codes, winner.scored.rows, winner.scored.factor_names
    assert rows is not None
    latents = [z for z in winner.ranked_latents if codes[:, z].any()][:LATENTS]
    places = [
        np.argsort(-abs(codes[:, z]), kind="stable")[: min(EXAMPLES, np.count_nonzero(codes[:, z]))]
        for z in latents
    ]
    labels = [f"z{z} ({np.mean(codes[:, z] != 0):.1%})" for z in latents]
    if winner.data and _has_images(winner):
        strips = [winner.data.observations(rows[each]) for each in places]
        show_grid(panel, [*map(winner.drawable, strips)], labels)
    else:
        _show_rows(panel, winner, rows, dict(zip(latents, places, strict=True)), labels)
    return [
        {"latent": z, "row": rows[at], "activation": codes[at, z]}
        | {f"factor.{name}": _value(winner, at, column) for column, name in enumerate(names)}
        for z, each in zip(latents, places, strict=True)
        for at in each
    ]


def _show_rows(
    panel: Axes, winner: BestTrial, rows: Array, places: dict[int, Array], labels: list[str]
) -> None:
    names, shades = winner.scored.factor_names, np.full((len(places), EXAMPLES), np.nan)
    for line, (z, each) in enumerate(places.items()):
        shades[line, : len(each)] = abs(winner.codes[each, z])
        column = int(winner.strengths[z].argmax()) if names else 0
        if names:
            labels[line] += f"\n{short(names[column])}"
        for rank, at in enumerate(each):
            value = f"\n{short(_value(winner, at, column), 11)}" if names else ""
            panel.text(rank, line, f"{rows[at]}{value}", ha="center", va="center", size=8)
    # The darkest blues are left out, so that the text stays readable.
    panel.imshow(shades, "Blues", vmin=0, vmax=2 * np.nanmax(shades), aspect="auto")
    panel.set_yticks(range(len(labels)), labels)
    panel.set(xticks=[], frame_on=False)
    panel.tick_params(length=0)


def _value(winner: BestTrial, at: int, column: int) -> str:
    value = winner.scored.numbers()[0][at, column]
    return "" if np.isnan(value) else winner.value_name(column, value)
