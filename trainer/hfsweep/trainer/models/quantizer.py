"""The last layer of an encoder whose latents are quantised one by one, as in QLAE and Tripod."""

import torch
from torch import Tensor, nn

from hfsweep.trainer.models.base import Broadcasting


class LatentQuantizer(Broadcasting):
    """It reads the means, and gives the quantised latents and then, in the log-variances' place, the
    cost of quantising (`learned`) or the latents before rounding (`fixed`).

    Gradients pass straight through.
    """

    def __init__(self, kind: str, latents: int, levels: int) -> None:
        super().__init__()
        evenly = torch.linspace(-0.5, 0.5, levels).repeat(latents, 1)
        self.levels, self.values = levels, nn.Parameter(evenly) if kind == "learned" else None

    def forward(self, encoded: Tensor) -> Tensor:
        z = encoded.chunk(2, -1)[0].float()
        if self.values is None:
            z = rest = z.tanh()
            half = (self.levels - 1) / 2
            nearest = ((z + 1) * half).round() / half - 1 if self.levels else z
        else:
            values = self.values.unsqueeze(-3).expand(*z.shape, -1)
            index = (z.detach()[..., None] - values.detach()).abs().argmin(-1, keepdim=True)
            nearest = values.gather(-1, index)[..., 0]
            rest = (z.detach() - nearest) ** 2 + (z - nearest.detach()) ** 2
        return torch.cat([nearest.detach() + (z - z.detach()), rest], -1)
