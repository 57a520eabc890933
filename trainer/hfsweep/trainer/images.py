"""Three ways for images to reach a device. `stage` runs on the host before a step, `take` in it."""

import math
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from hfsweep.datasets import Dataset
from hfsweep.datasets.factors import Array


class Mapped:
    """On a CPU, straight from the file that all workers share."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def stage(self, upcoming: Array) -> None:
        """`upcoming` holds the rows of this step and later ones, as [steps, members, batch]."""
        self._staged = self._read(upcoming[0])

    def take(self, rows: Tensor) -> Tensor:
        """uint8 [members, batch, height, width, channels]."""
        return self._staged

    def _read(self, rows: Array) -> Tensor:
        return torch.unflatten(torch.from_numpy(self._dataset.images(rows.ravel())), 0, rows.shape)


class Prefetched(Mapped):
    """Read one step ahead into pinned memory, for a dataset that the device cannot hold."""

    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        super().__init__(dataset)
        self._staged = torch.empty(0, dtype=torch.uint8, device=device)
        self._reader = ThreadPoolExecutor(1)
        self._next: tuple[Array, Future[Tensor]] | None = None

    def stage(self, upcoming: Array) -> None:
        if self._next and np.array_equal(self._next[0], upcoming[0]):
            images = self._next[1].result()
        else:
            images = self._read(upcoming[0])
        if len(upcoming) > 1:
            self._next = upcoming[1], self._reader.submit(self._read, upcoming[1])
        self._staged.resize_(images.shape).copy_(images, non_blocking=True)

    def _read(self, rows: Array) -> Tensor:
        images = super()._read(rows)
        return images.pin_memory() if self._staged.is_cuda else images


class Resident:
    """The whole dataset on the device, as uint8."""

    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        rows, shape = dataset.description.rows, dataset.description.image_shape
        self._images = torch.empty((rows, *shape), dtype=torch.uint8, device=device)
        for start in range(0, rows, 8192):
            part = np.arange(start, min(start + 8192, rows))
            self._images[start : start + 8192].copy_(torch.from_numpy(dataset.images(part)))

    def stage(self, upcoming: Array) -> None:
        pass

    def take(self, rows: Tensor) -> Tensor:
        return self._images[rows]


def image_supply(dataset: Dataset, device: torch.device) -> Mapped | Resident:
    if device.type == "cpu":
        return Mapped(dataset)
    if device.type == "cuda":
        torch.cuda.empty_cache()
        size = dataset.description.rows * math.prod(dataset.description.image_shape)
        if size > torch.cuda.mem_get_info(device)[0] / 2:  # the rest is for the pack
            return Prefetched(dataset, device)
    return Resident(dataset, device)
