"""Three ways for observations to reach a device. `stage` runs on the host before a step, `take` in it."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from hfsweep.core.types import Array
from hfsweep.datasets import Dataset


class Mapped:
    """On a CPU, straight from the file that all workers share."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self.staged = torch.empty(0, dtype=_stored_type(dataset))

    def stage(self, upcoming: Array) -> int:
        """`upcoming` holds the rows of this step and later ones, as [steps, members, batch].

        Gives how many of these steps can now be taken.
        """
        self._keep(self._read(upcoming[0]))
        return 1

    def take(self, rows: Tensor) -> Tensor:
        """As the dataset gives them, with axes [members, batch] in front."""
        return self.staged

    def _keep(self, observations: Tensor) -> None:
        """In place, because a compiled step holds on to the memory."""
        self.staged.resize_(observations.shape).copy_(observations, non_blocking=True)

    def _read(self, rows: Array) -> Tensor:
        return torch.unflatten(
            torch.from_numpy(self._dataset.observations(rows.ravel())), 0, rows.shape
        )


class Prefetched(Mapped):
    """Read one step ahead into pinned memory, for a dataset that the device cannot hold."""

    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        super().__init__(dataset)
        self.staged = self.staged.to(device)
        self._reader = ThreadPoolExecutor(1)
        self._next: tuple[Array, Future[Tensor]] | None = None

    def stage(self, upcoming: Array) -> int:
        if self._next and np.array_equal(self._next[0], upcoming[0]):
            observations = self._next[1].result()
        else:
            observations = self._read(upcoming[0])
        if len(upcoming) > 1:
            self._next = upcoming[1], self._reader.submit(self._read, upcoming[1])
        self._keep(observations)
        return 1

    def _read(self, rows: Array) -> Tensor:
        observations = super()._read(rows)
        return observations.pin_memory() if self.staged.is_cuda else observations


class Resident:
    """The whole dataset on the device, in its stored type."""

    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        rows, shape = dataset.description.rows, dataset.description.shape
        self.all = torch.empty((rows, *shape), dtype=_stored_type(dataset), device=device)
        if self.all.is_meta:  # it holds no values, so nothing needs to be read
            return
        for start in range(0, rows, 8192):
            part = np.arange(start, min(start + 8192, rows))
            self.all[start : start + 8192].copy_(torch.from_numpy(dataset.observations(part)))

    def stage(self, upcoming: Array) -> int:
        return len(upcoming)

    def take(self, rows: Tensor) -> Tensor:
        return self.all[rows]


def _stored_type(dataset: Dataset) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dataset.description.dtype)).dtype


def choose_supply(dataset: Dataset, device: torch.device) -> Mapped | Resident:
    if device.type == "cpu":
        return Mapped(dataset)
    if device.type == "cuda":
        torch.cuda.empty_cache()
        if (
            dataset.description.nbytes > torch.cuda.mem_get_info(device)[0] / 2
        ):  # the rest is for the pack
            return Prefetched(dataset, device)
    return Resident(dataset, device)
