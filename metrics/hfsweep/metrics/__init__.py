"""Scores of a representation. No torch."""

from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.dci import DCI
from hfsweep.metrics.files import read_codes
from hfsweep.metrics.mcc import MCC
from hfsweep.metrics.r2 import R2
from hfsweep.metrics.ranking import udr
from hfsweep.metrics.representation import Representation
from hfsweep.metrics.scoring import Scores, score

__all__ = [
    "DCI",
    "MCC",
    "R2",
    "Metric",
    "Representation",
    "Result",
    "Scores",
    "read_codes",
    "score",
    "udr",
]
