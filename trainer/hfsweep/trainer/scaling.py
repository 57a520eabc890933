"""Vectors are standardised on the rows that training draws, and the model keeps that scaling."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from hfsweep.core.types import Array
from hfsweep.datasets import Dataset

BLOCK_VALUES = 1 << 20
LEAST_SPREAD = 1e-4  # of a feature's range: one that varies only in unlikely rows must not explode


class Scaling(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("std", torch.ones(features))

    def forward(self, raw: Tensor) -> Tensor:
        return (raw - self.mean) / self.std

    def undo(self, standardized: Tensor) -> Tensor:
        return standardized * self.std + self.mean


def moments(data: Dataset, chances: Array) -> tuple[Tensor, Tensor]:
    """Each feature's mean and deviation under these chances of the rows. A constant's is 1."""
    rows = np.flatnonzero(chances)
    origin = data.observations(rows[:1])[0].astype(float)  # or an offset would swamp the squares
    first, second, lowest, highest = np.zeros((4, len(origin)))
    for part in np.array_split(
        rows, min(len(rows), math.ceil(len(rows) * len(origin) / BLOCK_VALUES))
    ):
        block = data.observations(part) - origin
        first += chances[part] @ block
        second += chances[part] @ block**2
        lowest, highest = np.minimum(lowest, block.min(0)), np.maximum(highest, block.max(0))
    std = np.maximum(np.sqrt((second - first**2).clip(0)), LEAST_SPREAD * (highest - lowest))
    std = np.where(std > np.finfo(np.float32).tiny, std, 1)
    return torch.tensor(origin + first).float(), torch.tensor(std).float()
