"""How a network's images are resized and cropped, as numbers that an exported model can follow."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn


def _cubic(x: Tensor) -> Tensor:
    near, far = (1.5 * x - 2.5) * x**2 + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2
    return torch.where(x < 1, near, far * (x < 2))


# Pillow's filters: the weight of an old pixel, by its distance from a new one.
FILTERS: dict[Image.Resampling, Callable[[Tensor], Tensor]] = {
    Image.Resampling.BILINEAR: lambda x: (1 - x.abs()).clip(min=0),
    Image.Resampling.BICUBIC: lambda x: _cubic(x.abs()),
    Image.Resampling.LANCZOS: lambda x: x.sinc() * (x / 3).sinc() * (x.abs() < 3),
}


@dataclass(frozen=True)
class Framing:
    """Resize, cut out the middle, and standardise each colour."""

    resize: int | tuple[int, int]  # the shorter side, or height and width
    crop: tuple[int, int]
    resampling: Image.Resampling = Image.Resampling.BICUBIC
    mean: tuple[float, ...] = (0, 0, 0)  # of pixels from 0 to 1
    std: tuple[float, ...] = (1, 1, 1)
    rounds_down: bool = False  # where an odd number of pixels is cut off; or else to an even number

    def __call__(self, image: Image.Image) -> Tensor:
        old, size = image.size[::-1], self.resize
        new = [size * side // min(old) for side in old] if isinstance(size, int) else size
        margins = ((side - kept) / 2 for side, kept in zip(new, self.crop, strict=True))
        top, left = (int(margin) if self.rounds_down else round(margin) for margin in margins)
        resized = np.asarray(image.resize((new[1], new[0]), self.resampling))
        pixels = resized[top : top + self.crop[0], left : left + self.crop[1]] / 255
        return torch.from_numpy((pixels - self.mean) / self.std).permute(2, 0, 1).float()


class Framed(nn.Module):
    """A `Framing` of [rows, 1 or 3, height, width] from 0 to 1, which `torch.export` can trace at any size."""

    def __init__(self, framing: Framing) -> None:
        super().__init__()
        self.framing = framing

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = (pixels.double() * 255).round()
        down, across = self._resampling(pixels)
        pixels = (down @ (pixels @ across.T).round().clip(0, 255)).round().clip(0, 255)
        mean, std = pixels.new_tensor([self.framing.mean, self.framing.std])[..., None, None]
        normalized: Tensor = (pixels / 255 - mean) / std
        return normalized.float()

    def _resampling(self, pixels: Tensor) -> Iterator[Tensor]:
        """A matrix [kept, old] for the height and one for the width. The sizes are held in tensors."""
        framing, size = self.framing, self.framing.resize
        centres = [pixels.new_ones(length).cumsum(0) - 0.5 for length in pixels.shape[2:]]
        old = torch.stack([each[-1] + 0.5 for each in centres])
        new = (size * old / old.min()).floor() if isinstance(size, int) else old.new_tensor(size)
        margins = (new - old.new_tensor(framing.crop)) / 2
        starts = margins.floor() if framing.rounds_down else margins.round()
        for axis, step in enumerate(old / new):
            at = pixels.new_ones(framing.crop[axis]).cumsum(0)[:, None] - 0.5 + starts[axis]
            weights = FILTERS[framing.resampling]((centres[axis] - at * step) / step.clip(min=1))
            yield weights / weights.sum(1, keepdim=True)
