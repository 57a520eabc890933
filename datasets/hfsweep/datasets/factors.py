"""Ground-truth factors, held as class indices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hfsweep.datasets.errors import choose

Array = NDArray[Any]
Value = int | float | str


@dataclass(frozen=True)
class FactorSpace:
    """Each factor's name, and the value that each of its classes stands for."""

    names: tuple[str, ...] = ()
    values: tuple[tuple[Value, ...], ...] = ()

    @classmethod
    def of_sizes(cls, **sizes: int) -> "FactorSpace":
        return cls(tuple(sizes), tuple(tuple(range(size)) for size in sizes.values()))

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.values))

    def column(self, name: str) -> int:
        return self.names.index(choose("factor", name, self.names))

    def grid(self) -> Array:
        """Every combination as [rows, factors], the last factor running fastest."""
        return np.indices(self.sizes, dtype=np.int16).reshape(len(self.sizes), -1).T


def classify(names: Sequence[str], columns: Sequence[Array]) -> tuple[FactorSpace, Array]:
    """Number each column's distinct values in rising order. Gives [rows, factors] indices."""
    uniques = [np.unique(column, return_inverse=True) for column in columns]
    space = FactorSpace(tuple(names), tuple(tuple(values.tolist()) for values, _ in uniques))
    return space, np.stack([indices for _, indices in uniques], axis=1).astype(np.int32)


DSPRITES = FactorSpace.of_sizes(shape=3, scale=6, orientation=40, posX=32, posY=32)
SHAPES3D = FactorSpace.of_sizes(
    floorCol=10, wallCol=10, objCol=10, objSize=8, objType=4, objAzimuth=15
)
MPI3D = FactorSpace.of_sizes(
    objCol=6, objShape=6, objSize=2, cameraHeight=3, backgroundCol=3, posX=40, posY=40
)
