"""A dataset of one's own, drawn on demand: a bright spot that moves and grows."""

import numpy as np

from hfsweep.datasets import Dataset, Description, FactorSpace, Source


class Spots(Source):
    positions: int = 8

    def describe(self) -> Description:
        space = FactorSpace.of_sizes(x=self.positions, y=self.positions, radius=3)
        return Description(rows=3 * self.positions**2, image_shape=(32, 32, 1), space=space)

    def load(self) -> Dataset:
        factors = self.describe().space.grid()
        down, right = np.mgrid[:32, :32]

        def images(rows):
            x, y, radius = factors[rows].T[:, :, None, None]
            step = 20 / self.positions
            inside = np.hypot(right - 7 - step * x, down - 7 - step * y) < 3 + radius
            return inside[..., None] * np.uint8(255)

        return Dataset(self.describe(), factors, images)
