"""Shares that depend on the step. They are computed on the device, so a CUDA graph follows them."""

import math

from torch import Tensor

from hfsweep.trainer.trial import Training


def ramp(step: Tensor, steps: int) -> Tensor:
    return (step / steps).clamp(max=1)


def rate_share(step: Tensor, train: Training) -> Tensor | None:
    """Of `lr`, after `step` steps. None where the rate never changes."""
    rising = ramp(step + 1, train.warmup_steps) if train.warmup_steps else None
    if train.schedule == "constant":
        return rising
    done = ((step - train.warmup_steps) / max(train.steps - train.warmup_steps, 1)).clamp(0, 1)
    falling = 1 - done if train.schedule == "linear" else (1 + (math.pi * done).cos()) / 2
    return falling if rising is None else rising * falling
