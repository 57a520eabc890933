"""Sparse probing (Gurnee et al. 2023): how well one latent alone tells whether a row is of a class."""

import numpy as np

from hfsweep.core.types import Array
from hfsweep.metrics.base import FEW_ROWS, Metric, Result
from hfsweep.metrics.representation import Representation, quantile_edges


class Probing(Metric):
    """For each class of each factor, 2 AUC - 1 of the one latent that detects it best.

    The latent is chosen on the rows to fit on and scored on the test rows, so spare latents gain
    nothing by chance. Each class may have a latent of its own, which suits sparse codes.

    >>> classes = np.arange(300) % 3
    >>> score(np.eye(3)[classes], classes, metrics=[Probing()])["probing"]
    1.0
    """

    name = "probing"
    takes_missing = True

    def compute(self, data: Representation) -> Result:
        by_factor, latents = [], []
        for one in data.each_factor():
            classes = np.unique(one.factors)
            fit, test = (each == classes for each in (one.factors, one.factors_test))
            tested = [
                _gains(z, z_test, fit, test)
                for z, z_test in zip(one.codes.T, one.codes_test.T, strict=True)
            ]
            in_fit, in_test = np.moveaxis(np.array(tested), 1, 0)  # each [latents, classes]
            best = in_fit.argmax(0)
            is_tested = test.any(0) & ~test.all(0)
            gains = in_test[best, np.arange(len(classes))][is_tested]
            by_factor.append(max(0.0, float(gains.mean())) if len(gains) else 0.0)
            latents.append(len({*best}))
        details = {"latents_used": latents}
        return Result({"probing": float(np.mean(by_factor))}, details, {"probing": by_factor})


def _gains(latent: Array, latent_test: Array, fit: Array, test: Array) -> tuple[Array, Array]:
    """Each class's 2 AUC - 1 in the rows to fit on and in the test rows.

    The probe cuts the latent into bins, and predicts each class's share of a bin's rows.
    """
    edges = _edges(latent)
    bins = np.arange(len(edges) + 1)[:, None]
    found = []
    for values, is_of_class in ((latent, fit), (latent_test, test)):
        in_bin = (edges.searchsorted(values) == bins).astype(float)
        found.append((in_bin @ is_of_class, in_bin.sum(1, keepdims=True)))
    shares = found[0][0] / found[0][1].clip(1)
    ranking = np.sign(shares[:, None] - shares)  # [bin of a member, bin of another row, class]
    gains = []
    for members, rows in found:
        others = rows - members
        pairs = (members.sum(0) * others.sum(0)).clip(1)
        gains.append(np.einsum("ac,bc,abc->c", members, others, ranking) / pairs)
    return gains[0], gains[1]


def _edges(latent: Array) -> Array:
    """Zeros are a bin of their own, however rare the other values are."""
    edges = np.union1d(quantile_edges(latent), [0] if (latent == 0).sum() >= FEW_ROWS else [])
    return np.asarray(edges[edges < latent.max()])
