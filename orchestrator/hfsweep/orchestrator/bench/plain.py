"""The baseline: one eager model, trained as the paper's experiments were. It shares no code with
the trainer, so it also serves as a check of it."""

import math
from collections.abc import Mapping
from itertools import combinations

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from hfsweep.core.types import Array

BATCH, LATENTS, PAIRS, BETA, GAMMA = 64, 10, 25, 4.0, 100.0
METHODS = ("beta-vae", "beta-vae+hfs", "beta-tcvae", "factor-vae")
ALL_PAIRS = torch.tensor(list(combinations(range(LATENTS), 2)))


def direct_hfs(z: Tensor, pairs: Tensor) -> Tensor:
    """What the paper's Listing 1 computes: every product point minus every sample, in autograd."""
    samples = z[:, pairs]  # [batch, pairs, 2]
    x, y = torch.broadcast_tensors(samples[None, :, :, 0], samples[:, None, :, 1])
    product = torch.stack([x, y], dim=-1).flatten(0, 1)  # [batch^2, pairs, 2]
    squared = (product[:, None] - samples).pow(2).sum(-1)
    return squared.min(dim=1).values.max(dim=0).values.sum()


class Images(torch.utils.data.Dataset[Tensor]):
    def __init__(self, images: Array) -> None:
        self._images = images

    def __getitem__(self, row: int) -> Tensor:
        return torch.from_numpy(self._images[row]).permute(2, 0, 1).contiguous() / 255


class Plain(nn.Module):
    def __init__(self, method: str, rows: int, device: str) -> None:
        super().__init__()
        self.method, self.rows = method, rows
        down, up, relu = nn.Conv2d, nn.ConvTranspose2d, nn.ReLU
        # fmt: off
        self.encoder = nn.Sequential(
            down(3, 32, 4, 2, 1), relu(), down(32, 32, 4, 2, 1), relu(),
            down(32, 64, 4, 2, 1), relu(), down(64, 64, 4, 2, 1), relu(),
            nn.Flatten(), nn.Linear(1024, 256), relu(), nn.Linear(256, 2 * LATENTS),
        )
        self.decoder = nn.Sequential(
            nn.Linear(LATENTS, 256), relu(), nn.Linear(256, 1024), relu(),
            nn.Unflatten(1, (64, 4, 4)), up(64, 64, 4, 2, 1), relu(), up(64, 32, 4, 2, 1), relu(),
            up(32, 32, 4, 2, 1), relu(), up(32, 3, 4, 2, 1),
        )
        # fmt: on
        self.adam = torch.optim.Adam(self.to(device).parameters(), 1e-4)
        if method == "factor-vae":
            widths = [LATENTS] + [1000] * 5
            hidden = [m for width in widths for m in (nn.Linear(width, 1000), nn.LeakyReLU(0.2))]
            self.critic = nn.Sequential(*hidden, nn.Linear(1000, 2)).to(device)
            self.critic_adam = torch.optim.Adam(self.critic.parameters(), 1e-4, (0.5, 0.9))

    def step(self, pixels: Tensor, draws: Mapping[str, Tensor] | None = None) -> float:
        """`draws` replaces the step's own random numbers, to compare with another trainer."""
        draws, device = draws or {}, pixels.device
        mean, logvar = self.encoder(pixels).chunk(2, dim=1)
        posterior = Normal(mean, (logvar / 2).exp(), validate_args=False)
        prior = Normal(torch.zeros_like(mean), 1, validate_args=False)
        z = mean + posterior.scale * draws.get("noise", torch.randn_like(mean))
        loss = F.binary_cross_entropy_with_logits(self.decoder(z), pixels, reduction="sum") / BATCH
        kl = kl_divergence(posterior, prior).sum() / BATCH
        if self.method == "beta-tcvae":
            loss = loss + self._decomposed_kl(z, posterior, prior)
        elif self.method == "factor-vae":
            logits = self.critic(z)
            loss = loss + kl + BETA * (logits[:, 0] - logits[:, 1]).mean()
        else:
            loss = loss + BETA * kl
        if self.method == "beta-vae+hfs":
            pairs = ALL_PAIRS[torch.randperm(len(ALL_PAIRS))[:PAIRS]].to(device)
            loss = loss + GAMMA * direct_hfs(mean, draws.get("terms.hfs", pairs))
        self.adam.zero_grad()
        loss.backward()
        self.adam.step()
        if self.method == "factor-vae":
            order = draws.get("terms.adversarial_tc", torch.rand_like(z).argsort(0))
            both = torch.cat([z.detach(), z.detach().gather(0, order)])
            self.critic_adam.zero_grad()
            F.cross_entropy(
                self.critic(both), torch.arange(2 * BATCH, device=device) // BATCH
            ).backward()
            self.critic_adam.step()
        return float(loss.item())

    def _decomposed_kl(self, z: Tensor, posterior: Normal, prior: Normal) -> Tensor:
        others = BATCH - 1
        weights = torch.full((BATCH, BATCH), -math.log(others))
        weights[:, 0] = -math.log(self.rows)
        weights[:, 1] = weights[others - 1, 0] = math.log(
            (self.rows - others) / (self.rows * others)
        )
        weights, each = weights.to(z.device), posterior.log_prob(z[:, None])
        joint = (weights + each.sum(2)).logsumexp(1)
        marginals = (weights[:, :, None] + each).logsumexp(1).sum(1)
        information = posterior.log_prob(z).sum(1) - joint
        by_dimension = marginals - prior.log_prob(z).sum(1)
        return torch.mean(information + BETA * (joint - marginals) + by_dimension)
