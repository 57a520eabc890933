"""Datasets, their factors, and the correlations under which training draws their rows."""

from hfsweep.core.errors import InputError
from hfsweep.datasets.factors import FactorSpace
from hfsweep.datasets.sampling.correlation import Correlation, Pair, Sampler
from hfsweep.datasets.sampling.named_correlations import named_correlations
from hfsweep.datasets.source import Dataset, Description, Source

__all__ = [
    "Correlation",
    "Dataset",
    "Description",
    "FactorSpace",
    "InputError",
    "Pair",
    "Sampler",
    "Source",
    "named_correlations",
]
