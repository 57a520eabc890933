"""Shares that depend on the step. They are computed on the device, so a CUDA graph follows them."""

import math

import torch
from torch import Tensor

from hfsweep.trainer.trial import Training


def ramp(step: Tensor, steps: int | Tensor) -> Tensor:
    return (step / steps).clamp(max=1)


class Schedule:
    """Its lengths are tensors, so that another number of steps is the same compiled step."""

    def __init__(self, train: Training, device: torch.device) -> None:
        self._kind, self._warms_up = train.schedule, bool(train.warmup_steps)
        lengths = train.warmup_steps, max(train.steps - train.warmup_steps, 1)
        self._warmup, self._fall = (torch.tensor([n], device=device) for n in lengths)

    def share(self, step: Tensor) -> Tensor | None:
        """Of `lr`, after `step` steps. None where the rate never changes."""
        rising = ramp(step + 1, self._warmup) if self._warms_up else None
        if self._kind == "constant":
            return rising
        done = ((step - self._warmup) / self._fall).clamp(0, 1)
        falling = 1 - done if self._kind == "linear" else (1 + (math.pi * done).cos()) / 2
        return falling if rising is None else rising * falling
