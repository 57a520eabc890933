"""What each method's best model decodes: traversals (Figure 7), reconstructions and samples."""

import textwrap

import numpy as np
from matplotlib.axes import Axes

from hfsweep.core.streams import stream
from hfsweep.orchestrator.report.figures.drawing import Drawn, share_colours, show_grid
from hfsweep.orchestrator.report.figures.models import (
    COLLAPSE,
    STRENGTH,
    Rows,
    Winners,
    each_model,
    latent_label,
)
from hfsweep.orchestrator.report.figures.winners import MOST_TRAVERSED, STOPS, USED, BestTrial
from hfsweep.orchestrator.report.tables.notes import listed


def _decodable(winners: Winners) -> Winners:
    return {key: winner for key, winner in winners.items() if winner.has_decoder}


def _how_decoded(winners: Winners) -> str:
    nearest = any(winner.has_features for winner in winners.values()) * (
        " The models were trained on a network's features, so each picture is the real image "
        "whose features are nearest to the decoded ones."
    )
    return nearest + any(winner.parameters.get("given") for winner in winners.values()) * (
        " A decoder that is given known columns gets their first class, or their middle value."
    )


def traversals(winners: Winners) -> Drawn | None:
    def draw(panel: Axes, winner: BestTrial) -> Rows:
        labels = [latent_label(winner, z) for z in winner.traversed]
        show_grid(panel, winner.traversal_pictures, labels)
        texts = [COLLAPSE] if winner.collapsed else [_left_out(winner), _factors_not_shown(winner)]
        lines = [line for text in texts for line in textwrap.wrap(text, 44)]
        panel.set_xlabel("\n".join([panel.get_xlabel(), *lines]).strip())
        return [
            {"latent": z, "label": label.replace("\n", ", ")}
            | {"from": winner.stops(z)[0], "to": winner.stops(z)[-1]}
            for z, label in zip(winner.traversed, labels, strict=True)
        ]

    shown = _decodable(winners)
    caption = (
        "Each row moves one latent across its range, and is named after the factors that it holds. "
        f"At most {MOST_TRAVERSED} are shown: one for each factor that is held, and then those that move the "
        f"output most. One that moves it under {USED:.0%} as far as the strongest counts as ignored."
    )
    if any(winner.matches for winner in shown.values()):
        caption += f" {STRENGTH}"
    caption += any(winner.traversal_pictures[0].ndim == 2 for winner in shown.values()) * (
        " Colours show how far each feature moves, in its standard deviations."
    )
    height = 1.3 + 0.36 * max((len(winner.traversed) for winner in shown.values()), default=0)
    return _on_one_scale(each_model(shown, (3.6, height), draw, caption + _how_decoded(winners)))


def _on_one_scale(drawn: Drawn | None) -> Drawn | None:
    if drawn:
        share_colours(drawn.figure.axes)
    return drawn


def _left_out(winner: BestTrial) -> str:
    latents, ignored = winner.codes.shape[1], len(winner.ignored)
    if len(winner.traversed) == latents:
        return ""
    shown = f"{len(winner.traversed)} of {latents:,} latents are shown"
    tried = f" of {len(winner.traversals)} tried" * (len(winner.traversals) < latents)
    return f"{shown}; the decoder ignores {ignored}{tried}." if ignored else f"{shown}."


def _factors_not_shown(winner: BestTrial) -> str:
    lost = [each.factor for each in winner.matches if not each.holds]
    ignored = [
        each.factor for each in winner.matches if each.holds and not winner.used[each.latent]
    ]
    sentences = {
        f"No latent holds {listed(lost).replace(' and ', ' or ')}.": lost,
        f"The decoder ignores what holds {listed(ignored)}.": ignored,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def gallery(winners: Winners) -> Drawn | None:
    def draw(panel: Axes, winner: BestTrial) -> Rows:
        codes, strips = {}, {}
        if data := winner.data:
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

    caption = (
        "The rows show observations, their reconstructions, the straight line between two codes, "
        "and codes drawn from the unit Gaussian."
    )
    caption += _how_decoded(winners)
    return _on_one_scale(each_model(_decodable(winners), (3.6, 1.75), draw, caption))
