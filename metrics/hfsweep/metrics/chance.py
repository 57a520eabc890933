"""Which scores are no better than those of codes that know nothing of the factors."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets.factors import BINS, MISSING
from hfsweep.metrics.representation import Representation

SHUFFLES, SHUFFLED_ROWS = 8, 2000


def at_chance(data: Representation, scores: Mapping[str, float]) -> list[str]:
    """Each level allows for about three standard errors."""
    if not data.factor_names:
        return []
    fit = _effective(data.rows, len(data.codes))
    test, factors, latents = (
        _effective(data.rows_test, len(data.codes_test)) or fit,
        len(data.factor_names),
        data.codes.shape[1],
    )
    scored = data.factors_test if len(data.codes_test) else data.factors
    counts = [np.bincount(column[column != MISSING], minlength=1) for column in scored.T]
    commonest = np.array([each.max() / max(each.sum(), 1) for each in counts])
    if data.shifted:  # a guess follows the rows to fit on, and cannot know the test rows' classes
        commonest = np.array([*map(_guessed, data.factors.T, scored.T)])
    unaided = np.where(np.isin(data.factor_names, data.real), 0, commonest)  # an R2 starts from 0
    classes = max(int(np.count_nonzero(each)) for each in counts)
    noise = 1.5 / math.sqrt(test)  # of an accuracy
    correlation = (math.sqrt(2 * math.log(2 * latents)) + 2 / math.sqrt(factors)) / math.sqrt(
        min(fit, test)
    )
    levels = {
        "mcc": correlation,
        "r2": 3 / test,
        "explicitness": 0.5 + noise,
        "info_explicitness": 3 / test,
        "mig": 3 * math.sqrt(BINS * classes / 2) / fit / math.log(max(classes, 2)),
        "sap": noise,
        "probing": 2 * noise,
        "beta_vae_score": 1 / factors + noise,
        "factor_vae_score": 1 / factors + noise,
        "downstream_": commonest.mean() + noise / math.sqrt(factors),
        "dci_informativeness": unaided.mean() + noise / math.sqrt(factors),
    }
    found = [
        name
        for name, value in scores.items()
        if any(name.startswith(start) and value <= level for start, level in levels.items())
    ]
    # Trees that predict nothing still have importances. Those that fail under a shift may be sound.
    return list(scores) if "dci_informativeness" in found and not data.shifted else found


def _guessed(fit: Array, test: Array) -> float:
    """The accuracy of naming the commonest fitted class, or of drawing classes as they were fitted."""
    shares = np.bincount(fit[fit != MISSING], minlength=test.max() + 1) / np.sum(fit != MISSING)
    test = test[test != MISSING]
    return float(max(np.mean(test == shares.argmax()), shares[test].mean()))


def is_noise(data: Representation, evidence: Callable[[Representation], float | None]) -> bool:
    """Whether the evidence is within about three standard errors of that of shuffled codes."""
    data = data.unseen().distinct().head(SHUFFLED_ROWS, 0)
    if not data.factor_names or (found := evidence(data)) is None:
        return False
    rng = stream(0, "shuffled codes")
    nulls = [evidence(replace(data, codes=rng.permutation(data.codes))) for _ in range(SHUFFLES)]
    by_chance = np.array(nulls)
    return bool(found <= by_chance.mean() + 4 * by_chance.std(ddof=1))  # 4, as they are few


def _effective(rows: Array | None, count: int) -> float:
    """The sample size that these draws are worth, as rows recur."""
    if rows is None or not count:
        return count
    return count**2 / float((np.unique(rows, return_counts=True)[1] ** 2).sum())
