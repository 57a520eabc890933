"""What makes scores mislead, whichever model they are of."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.meaning.inspection import correlated_pairs
from hfsweep.datasets.meaning.labels import in_brief
from hfsweep.metrics.base import Metric
from hfsweep.metrics.representation import Representation, standardized


def as_codes(values: Array) -> Array:
    """The true factors as a representation. One that is missing stands at its mean."""
    return np.where(np.isnan(values), np.nanmean(values, 0), values).astype(np.float32)


def correlation_cautions(data: Representation, metrics: Sequence[Metric]) -> list[str]:
    """Only the factors of `data` are looked at."""
    rows = data.head(10_000, 5_000)
    ordered = [name not in rows.unordered for name in rows.factor_names]
    if not (pairs := correlated_pairs(rows.factor_names, rows.factors, ordered)):
        return []
    fit, test = (as_codes(each) if len(each) else each for each in rows.numbers())
    truth = replace(rows, codes=standardized(fit), codes_test=standardized(test, fit), model=None)
    scores: dict[str, float] = {}
    for metric in metrics:
        with suppress(InputError, ArithmeticError):
            scores |= metric.evaluate(truth).scores if metric.min_factors else {}
    best = ", ".join(f"{name} {value:.2f}" for name, value in scores.items())
    return [
        f"factors are correlated in the scored rows ({in_brief(pairs)}), so a latent of one also "
        "scores for the other" + (f"; the true factors would score {best}" if best else "")
    ]


def latent_cautions(latents: int, factors: int) -> list[str]:
    if not factors or latents <= max(16, 4 * factors):
        return []
    return [
        f"there are {latents:,} latents for {factors:,} factors. Since spare latents shift "
        "DCI and the scores like it, compare those only between representations of the same size. "
        "The metric `probing` is made for many latents, and for sparse ones"
    ]
