"""Reconstruction (Eq. 6): cross-entropy, summed over pixels and averaged over the batch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hfsweep.core.errors import InputError
from hfsweep.datasets import Description
from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Sizes, Term


class Bernoulli(Term):
    """Cross-entropy of the pixels: the default reconstruction of images."""

    name = "bernoulli"
    reconstructs = True

    def check(self, data: Description, sizes: Sizes) -> None:
        if not data.is_image:
            raise InputError("bernoulli needs pixels from 0 to 1; for vectors use gaussian")

    def loss(self, batch: Batch) -> Tensor:
        return cross_entropy(batch.logits, batch.pixels).mean(1)


def cross_entropy(logits: Tensor, pixels: Tensor) -> Tensor:
    """[..., channels, height, width] -> [...]."""
    apply: Callable[..., Tensor] = _CrossEntropy.apply
    return apply(logits, pixels.expand_as(logits))


class _CrossEntropy(torch.autograd.Function):
    """Autograd would take twice the passes over the step's largest tensors."""

    @staticmethod
    def forward(context: Any, logits: Tensor, pixels: Tensor) -> Tensor:
        context.save_for_backward(logits, pixels)
        softplus = logits.relu().sub_(logits.abs().sigmoid_().log_())
        return softplus.addcmul_(logits, pixels, value=-1).sum((-3, -2, -1))

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, None]:
        logits, pixels = context.saved_tensors
        return logits.sigmoid().sub_(pixels).mul_(outer[..., None, None, None]), None
