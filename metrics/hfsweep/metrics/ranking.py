"""Unsupervised disentanglement ranking (Duan et al. 2020): disentangled seeds resemble each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.metrics.base import Result
from hfsweep.metrics.label_free import LabelFree
from hfsweep.metrics.representation import MIN_ROWS, Representation, standardized


class UDR(LabelFree):
    """A trial stores its informative latents' ranks. Its score depends on which other seeds exist,
    so the report works it out."""

    name = "udr"
    needs_model = needs_posterior = True
    fractions = True
    train_samples: int = Field(1000, ge=MIN_ROWS, le=100_000, description="The most rows to rank.")
    min_kl: float = Field(0.01, ge=0, description="A latent with less KL is left out.")

    def compute(self, data: Representation) -> Result:
        from scipy.stats import rankdata  # slow to import

        informative = data.codes[:, data.probe().kl_per_latent(len(data.codes)) > self.min_kl]
        return Result({}, {"ranks": rankdata(informative, method="min", axis=0).astype(int)})

    def compare(self, seeds: Sequence[Mapping[str, Any]]) -> list[dict[str, float]]:
        if len(seeds) < 2:
            return super().compare(seeds)
        return [{"udr": score} for score in udr([np.array(seed["ranks"]) for seed in seeds])]


def udr(codes: Sequence[Array]) -> list[float]:
    """Each model's median agreement with the others, from their informative latents on the same
    rows, as [rows, latents] each."""
    from scipy.stats import rankdata  # slow to import

    if len(codes) < 2 or len({len(each) for each in codes}) > 1:
        raise InputError("udr needs the codes of two or more models, on the same rows")
    ranks = [standardized(rankdata(each, axis=0)) for each in codes]
    return [
        float(np.median([_agreement(own, other) for other in ranks if other is not own]))
        for own in ranks
    ]


def _agreement(first: Array, second: Array) -> float:
    spearman = abs(first.T @ second) / len(first)
    if not spearman.size:
        return 0.0
    strengths = [spearman.max(axis) ** 2 / spearman.sum(axis).clip(1e-12) for axis in (0, 1)]
    return float(np.concatenate(strengths).mean())
