"""Other forms of the Hausdorff term (Appendix A). Like Eq. 5, they use squared distances."""

import math

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from hfsweep.core.types import Array
from hfsweep.trainer.batch import Batch
from hfsweep.trainer.hausdorff import pair_columns
from hfsweep.trainer.terms.base import Sizes, Term, Weight
from hfsweep.trainer.terms.hfs import HFS


def all_distances(x: Tensor, y: Tensor) -> Tensor:
    """[..., batch] twice -> [..., product point, sample]."""
    across, down = ((t[..., :, None] - t[..., None, :]) ** 2 for t in (x, y))
    return (across[..., None, :, :] + down[..., :, None, :]).flatten(-3, -2)


def soft_minimum(distances: Tensor, tau: float) -> Tensor:
    return ((-distances / tau).softmax(-1) * distances).sum(-1)  # Eq. 12


class AllDistancesHFS(HFS):
    """A form that needs the distance from every product point to every sample."""

    def working_values(self, sizes: Sizes) -> int:
        return 4 * min(self.pairs, math.comb(sizes.latents, 2)) * sizes.batch**3


class MeanHFS(AllDistancesHFS):
    """Eq. 9: the mean gap, in place of the widest."""

    name = "hfs_mean"

    def loss(self, batch: Batch) -> Tensor:
        x, y = pair_columns(batch.mean, batch.drawn(self))
        size, nearest = x.shape[-1], all_distances(x.detach(), y.detach()).argmin(-1)
        across = x.repeat(1, 1, size) - x.gather(-1, nearest)
        down = y.repeat_interleave(size, -1) - y.gather(-1, nearest)
        return self.gamma * (across**2 + down**2).mean(-1).sum(-1)


class ProbabilisticHFS(AllDistancesHFS):
    """Eq. 11: the expected distance under a softmin, in place of the least."""

    name = "hfs_probabilistic"
    tau: PositiveFloat = Field(0.01, description="The softmin's temperature.")

    def loss(self, batch: Batch) -> Tensor:
        x, y = pair_columns(batch.mean, batch.drawn(self))
        gaps = soft_minimum(all_distances(x.detach(), y.detach()), self.tau)
        point = gaps.argmax(-1, keepdim=True)
        a, b = point % x.shape[-1], point // x.shape[-1]
        distances = (x.gather(-1, a) - x) ** 2 + (y.gather(-1, b) - y) ** 2
        return self.gamma * soft_minimum(distances, self.tau).sum(-1)


class SoftHFS(AllDistancesHFS):
    """Eq. 13: a softmin over the samples, and a softmax over the product set."""

    name = "hfs_soft"
    tau1: PositiveFloat = Field(0.01, description="The softmin's temperature.")
    tau2: PositiveFloat = Field(0.01, description="The softmax's temperature.")

    def loss(self, batch: Batch) -> Tensor:
        gaps = soft_minimum(all_distances(*pair_columns(batch.mean, batch.drawn(self))), self.tau1)
        return self.gamma * ((gaps / self.tau2).softmax(-1) * gaps).sum((-2, -1))


class SubsampledHFS(Term):
    """Eq. 10: the widest gap among random points of the product of all latents' supports."""

    name = "hfs_subsampled"
    gamma: Weight = Field(100, description="The term's weight.")
    points: PositiveInt = Field(8000, description="Drawn from the product at each step.")

    def draw(self, rng: np.random.Generator, steps: int, sizes: Sizes) -> Array:
        """A key for each latent. The points are too many to upload, so the device hashes them out."""
        return rng.integers(2**32, size=(steps, 1, sizes.latents))

    def working_values(self, sizes: Sizes) -> int:
        return min(self.points, 16_384) * (sizes.batch + 4 * sizes.latents)

    def rows(self, batch: Batch, start: int, stop: int) -> Tensor:
        """From which sample each coordinate of these points comes: [members, points, latents]."""
        keys = batch.drawn(self)
        hashed = torch.arange(start, stop, device=keys.device)[:, None]
        for _ in range(3):
            hashed = hashed ^ keys
            hashed = ((hashed ^ (hashed >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
        return (hashed * batch.mean.shape[1]) >> 32

    def loss(self, batch: Batch) -> Tensor:
        z, finalists = batch.mean, []
        for start in range(0, self.points, 16_384):
            rows = self.rows(batch, start, min(start + 16_384, self.points))
            gaps = torch.cdist(z.detach().gather(1, rows), z.detach()).amin(-1)
            finalists.append(rows.take_along_dim(gaps.argmax(1)[:, None, None], 1))
        points = z.gather(1, torch.cat(finalists, dim=1))
        return self.gamma * ((points[:, :, None] - z[:, None]) ** 2).sum(-1).amin(2).amax(1)
