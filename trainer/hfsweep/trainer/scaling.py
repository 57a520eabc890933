"""Vectors are standardised on the rows that training draws, and the model keeps that scaling."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets import Dataset

BLOCK_VALUES = 1 << 20
LEAST_SPREAD = 1e-4  # of a feature's range: one that varies only in unlikely rows must not explode
TOTAL = 10_000  # to which a row of counts is scaled


class Scaling(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, features: int, log_counts: bool = False) -> None:
        super().__init__()
        self.log_counts = log_counts
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("std", torch.ones(features))

    def forward(self, raw: Tensor) -> Tensor:
        return ((log_normalized(raw) if self.log_counts else raw) - self.mean) / self.std

    def undo(self, standardized: Tensor) -> Tensor:
        values = standardized * self.std + self.mean
        return values.clamp(min=0).expm1() if self.log_counts else values


def log_normalized(counts: Tensor) -> Tensor:
    """log(1 + counts per 10,000), as single-cell work has it. An empty row stays 0."""
    return (counts * (TOTAL / counts.sum(-1, keepdim=True).clamp(min=1))).log1p()


def check_counts(data: Dataset) -> None:
    """Counts that were normalised already would be normalised again, and give a wrong fit in silence."""
    about, advice = data.description, ""
    if about.is_image:
        raise InputError("counts must be vectors, and these are images")
    rows = data.rows_to_train_on()
    count = min(len(rows), math.ceil(BLOCK_VALUES / about.shape[0]))
    values = data.observations(rows[np.linspace(0, len(rows) - 1, count).astype(int)])
    if values.min() < 0:
        advice = f"some values are negative, such as {values.min():.4g}"
    elif 2 * np.count_nonzero(values % 1) > np.count_nonzero(values):
        advice = f"most values are fractions, such as {values[values % 1 > 0][0]:.4g}"
    if advice:
        raise InputError(
            f"this needs raw counts, but {advice}. If the file also holds the counts, name them "
            "in its entry under `data`, as in `observations: layers/counts`"
        )


def units(std: Array, data: Dataset) -> Array:
    """What features of these deviations are divided by. Either way, their mean variance becomes 1."""
    is_common = data.description.intake.common_scale
    return np.full_like(std, np.sqrt((std**2).mean())) if is_common else std


def moments(data: Dataset, chances: Array, log_counts: bool = False) -> tuple[Tensor, Tensor]:
    """Each feature's mean and unit under these chances of the rows. A constant's is 1."""

    def read(rows: Array) -> Array:
        values = data.observations(rows)
        return log_normalized(torch.tensor(values)).numpy() if log_counts else values

    if log_counts:
        check_counts(data)
    rows = np.flatnonzero(chances)
    origin = read(rows[:1])[0].astype(float)  # or an offset would swamp the squares
    first, second, lowest, highest = np.zeros((4, len(origin)))
    for part in np.array_split(
        rows, min(len(rows), math.ceil(len(rows) * len(origin) / BLOCK_VALUES))
    ):
        block = read(part) - origin
        first += chances[part] @ block
        second += chances[part] @ block**2
        lowest, highest = np.minimum(lowest, block.min(0)), np.maximum(highest, block.max(0))
    std = np.maximum(np.sqrt((second - first**2).clip(0)), LEAST_SPREAD * (highest - lowest))
    std = units(std, data)
    std = np.where(std > np.finfo(np.float32).tiny, std, 1)
    return torch.tensor(origin + first).float(), torch.tensor(std).float()
