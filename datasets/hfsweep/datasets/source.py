"""A `Source` names a dataset and is cheap to pass around; a `Dataset` is the data, opened."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from hfsweep.core.component import Component
from hfsweep.core.types import Array
from hfsweep.datasets.factors import FactorSpace

Shape = tuple[int, ...]  # of one observation: (height, width, channels), or (features,)
TRAIN, TEST, UNUSED = range(3)  # a row's part in a split


@dataclass(frozen=True)
class Description:
    """What planning needs to know of a dataset.

    >>> Description(1000, (64, 64, 3), FactorSpace.of_sizes(size=10)).is_image
    True
    """

    rows: int
    image_shape: Shape
    space: FactorSpace
    family: str | None = None  # the benchmark whose named correlations apply
    training_rows: int | None = None  # where the data has a split of its own
    features: tuple[str, ...] = ()  # a vector's entries by name, where they have names
    labels: str = field(default="", compare=False)  # a hash of a file's exact factors and split
    notes: tuple[str, ...] = field(default=(), compare=False)  # on how a file was understood
    # What the first release read otherwise: in words, and as far as the file's hash does not show it.
    corrections: tuple[str, ...] = field(default=(), compare=False)
    reading: str = field(default="", compare=False)

    @property
    def shape(self) -> Shape:
        return self.image_shape

    @property
    def is_image(self) -> bool:
        return is_image(self.shape)

    @property
    def nbytes(self) -> int:
        """Of all observations: a byte a pixel, or float32."""
        return self.rows * math.prod(self.shape) * (1 if self.is_image else 4)


def is_image(shape: Shape) -> bool:
    return len(shape) == 3


def in_words(shape: Shape) -> str:
    return f"{shape[0]} x {shape[1]} images" if is_image(shape) else f"{shape[0]:,}-feature vectors"


@dataclass(frozen=True)
class Dataset:
    """The data, opened.

    >>> ToyMixture().load().observations(np.arange(3)).shape
    (3, 32)
    """

    description: Description
    factors: Array  # [rows, factors] class indices, with -1 where one is missing
    # n row numbers -> uint8 [n, height, width, channels], or float32 [n, features]
    images: Callable[[Array], Array]
    values: Array | None = None  # [rows, factors], where some factors are real numbers
    split: Array | None = None  # [rows] of TRAIN, TEST or UNUSED

    def observations(self, rows: Array) -> Array:
        return self.images(rows)

    def factor_values(self, rows: Array) -> Array:
        """[n, factors] as numbers, with NaN where one is missing."""
        if self.values is None:
            return self.description.space.numbers(self.factors[rows])
        return np.asarray(self.values[rows], float)


class Source(Component):
    """Names a dataset, and is cheap to pass around. Its fields are its settings.

    >>> ToyMixture(factors=3).describe().space.names
    ('s0', 's1', 's2')
    """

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
        is_full_grid = about.rows == math.prod(about.space.sizes) and not about.space.real
        return about.space.grid() if is_full_grid else self.load().factors

    def label(self) -> str:
        return self.short_name()
