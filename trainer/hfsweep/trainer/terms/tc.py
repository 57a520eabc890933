"""beta-TCVAE (Chen et al. 2018): the KL in three parts, each with its own weight."""

import math
from collections.abc import Callable
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from hfsweep.trainer.batch import Batch, log_normal
from hfsweep.trainer.terms.base import Sizes, Term, Weight


class TC(Term):
    """beta-TCVAE, in place of `kl`."""

    name = "tc"
    needs_posterior = uses_prior = True
    beta: Weight = Field(6, description="The weight of the total correlation.")
    mutual_information: Weight = Field(
        1, description="The weight of the information between row and code."
    )
    dimension_kl: Weight = Field(1, description="The weight of each latent's KL to the prior.")
    estimator: Literal["released", "diagonal", "weighted"] = Field(
        "released",
        description="`released` is the paper's code's; `diagonal` and `weighted` are Chen et al.'s.",
    )

    def working_values(self, sizes: Sizes) -> int:
        return 4 * sizes.batch**2 * sizes.latents

    def loss(self, batch: Batch) -> Tensor:
        z, mean, logvar = batch.z, batch.mean, batch.logvar
        log_weights = self._weights(z.shape[1], batch.dataset_rows, z).log()
        joint, marginals = aggregate_posterior(z, mean, logvar, log_weights)
        posterior, prior = log_normal(z, mean, logvar).sum(-1), batch.log_prior(z).sum(-1)
        return (
            self.mutual_information * (posterior - joint).mean(1)
            + self.beta * (joint - marginals).mean(1)
            + self.dimension_kl * (marginals - prior).mean(1)
        )

    def _weights(self, size: int, rows: int, like: Tensor) -> Tensor:
        """The share of sample j in the aggregate posterior at sample i, as [i, j]."""
        if self.estimator == "weighted":
            return like.new_full((size, size), 1 / (rows * size))
        others = size - 1
        stratum = max(rows - others, 0) / (rows * others)
        weights = like.new_full((size, size), 1 / others)
        if self.estimator == "diagonal":
            own = torch.eye(size, dtype=torch.bool, device=like.device)
            return weights.masked_fill(own.roll(1, 1), stratum).masked_fill(own, 1 / rows)
        # The paper's code puts those two weights in columns instead.
        weights[:, 0].fill_(1 / rows)
        weights[:, 1].fill_(stratum)
        weights[others - 1, 0].fill_(stratum)
        return weights


class _AggregatePosterior(torch.autograd.Function):
    """log q(z_i), and the sum over latents of log q(z_il), each [members, i].

    Autograd would take four times the passes over [members, latents, i, j], which with a small
    model are most of a step.
    """

    @staticmethod
    def forward(
        context: Any, z: Tensor, mean: Tensor, logvar: Tensor, log_weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        z, mean, logvar = (t.mT.contiguous() for t in (z, mean, logvar))
        offset = z[..., None] - mean[:, :, None]
        slope = offset * (-logvar).exp()[:, :, None]
        peak = -0.5 * (math.log(2 * math.pi) + logvar[:, :, None])
        pairwise = (offset * slope).mul_(-0.5).add_(peak)  # log q(z_il | x_j)
        joint, joint_shares = _log_sum_exp(pairwise.sum(1).add_(log_weights))
        marginals, shares = _log_sum_exp(pairwise.add_(log_weights))
        context.save_for_backward(offset, slope, joint_shares, shares)
        return joint, marginals.sum(1)

    @staticmethod
    def backward(context: Any, of_joint: Tensor, of_marginals: Tensor) -> tuple[Tensor | None, ...]:
        offset, slope, joint_shares, shares = context.saved_tensors
        from_joint = (joint_shares * of_joint[..., None])[:, None]
        of_pairwise = (shares * of_marginals[:, None, :, None]).add_(from_joint)
        of_peak = of_pairwise.sum(2)
        pulls = of_pairwise.mul_(slope)
        of_z, of_mean = -pulls.sum(3), pulls.sum(2)
        of_logvar = 0.5 * (pulls.mul_(offset).sum(2) - of_peak)
        return of_z.mT, of_mean.mT, of_logvar.mT, None


def _log_sum_exp(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Over the last axis, with its gradient, which takes the place of `logits`."""
    top = logits.amax(-1, keepdim=True)
    # Nothing is lost below e^-60, and an exponential that underflows is slow.
    total = logits.sub_(top).clamp_(min=-60).exp_().sum(-1, keepdim=True)
    return (top + total.log())[..., 0], logits.mul_(1 / total)


aggregate_posterior: Callable[..., tuple[Tensor, Tensor]] = _AggregatePosterior.apply
