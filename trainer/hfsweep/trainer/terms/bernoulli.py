"""Reconstruction (Eq. 6): cross-entropy, summed over pixels and averaged over the batch."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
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
        return F.softplus(logits).addcmul_(logits, pixels, value=-1).sum((-3, -2, -1))

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, None]:
        logits, pixels = context.saved_tensors
        # (sigmoid - pixels) x outer in one pass: the gradient of a squared error, halved.
        chances, half = logits.sigmoid(), outer[..., None, None, None] / 2
        torch.ops.aten.mse_loss_backward.grad_input(half, chances, pixels, 0, grad_input=chances)
        return chances, None
