"""A `Source` names a dataset and is cheap to pass around; a `Dataset` is the data, opened."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from hfsweep.datasets.component import Component
from hfsweep.datasets.factors import Array, FactorSpace


@dataclass(frozen=True)
class Description:
    rows: int
    image_shape: tuple[int, int, int]  # height, width, channels
    space: FactorSpace
    family: str | None = None  # the benchmark whose named correlations apply


@dataclass(frozen=True)
class Dataset:
    description: Description
    factors: Array  # [rows, factors] class indices
    images: Callable[[Array], Array]  # n row numbers -> uint8 [n, height, width, channels]


class Source(Component):
    group: ClassVar[str] = "hfsweep.datasets"
    licence: ClassVar[str] = "not stated"

    @abstractmethod
    def describe(self) -> Description:
        """What planning needs, without a download or a conversion."""

    @abstractmethod
    def load(self) -> Dataset:
        """Open the data, preparing it on this machine first if need be."""

    def is_ready(self) -> bool:
        """Whether `load` needs no download."""
        return True

    def factors(self) -> Array:
        """The combinations of factors that occur, if possible without loading the images."""
        about = self.describe()
        is_full_grid = about.rows == math.prod(about.space.sizes)
        return about.space.grid() if is_full_grid else self.load().factors

    def label(self) -> str:
        return self.short_name()
