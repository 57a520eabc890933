"""An encoder as a `torch.export` program, which runs where hfsweep is not installed.

The modules here do in torch what `as_observations` does in numpy, and tests hold the two together.
"""

import copy
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from hfsweep.core.errors import InputError
from hfsweep.datasets.prepared.exposure import BYTES, UNIT, in_words
from hfsweep.datasets.prepared.inputs import scale_rule
from hfsweep.datasets.source import Intake, Shape, is_image
from hfsweep.trainer import VAE
from hfsweep.trainer.features.framing import FILTERS
from hfsweep.trainer.features.network import Network

SUFFIX, ABOUT = ".pt2", "about.json"


def save_encoder(
    model: nn.Module,
    shape: Shape,
    intake: Intake,
    about: Mapping[str, Any],
    file: Path,
    seen_through: tuple[Network, Shape] | None = None,
) -> None:
    model = copy.deepcopy(model).requires_grad_(False)  # so that its codes go straight to numpy
    if isinstance(model, VAE):
        del model.decoder
    if seen_through:
        network, shape = seen_through
        model = nn.Sequential(network.framed(), network.open().module, model)
    if is_image(shape):
        prepare: nn.Module = Images(shape, intake)
        example = torch.full(
            (2, shape[0] + 3, shape[1] + 5, shape[2]), float(intake.pixel_range[0])
        )
    else:
        prepare, example = Vectors(shape[0], intake), torch.zeros(2, *(intake.raw_shape or shape))
    free = dict.fromkeys(range(3 if is_image(shape) else 1), torch.export.Dim.DYNAMIC)
    try:
        program = torch.export.export(
            nn.Sequential(prepare, model).eval(), (example,), dynamic_shapes=(free,)
        )
    except Exception as error:  # a user's model may raise anything
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"torch.export cannot trace this model: {reason}") from error
    torch.export.save(program, file, extra_files={ABOUT: json.dumps(about)})


def _as_double(raw: Tensor) -> Tensor:
    """By promotion: a cast would tie the program to the type of the example."""
    return raw * torch.ones(1, dtype=torch.float64, device=raw.device)


class Vectors(nn.Module):
    """From raw rows of any type, to what a model takes."""

    def __init__(self, features: int, intake: Intake) -> None:
        super().__init__()
        self.fill = nn.Buffer(torch.tensor(intake.fill or [math.nan], dtype=torch.float32))
        self.codes = intake.missing_codes
        self.places = nn.Buffer(torch.arange(features))

    def forward(self, raw: Tensor) -> Tensor:
        rows = _as_double(raw).flatten(1).float()
        for code, at in self.codes:
            rows = rows.masked_fill((rows == code) & ((self.places == at) | (at < 0)), math.nan)
        rows = torch.where(rows.isnan(), self.fill, rows)
        torch._assert_async(rows.isfinite().all(), "measurements must be finite")
        return rows


class Images(nn.Module):
    """From [rows, height, width, channels] of any size and type, to what a model takes."""

    def __init__(self, shape: Shape, intake: Intake) -> None:
        super().__init__()
        self.size, self.intake = shape[:2], intake

    def forward(self, raw: Tensor) -> Tensor:
        pixels = _as_double(raw).permute(0, 3, 1, 2)
        low, high = self._scale(raw, pixels)
        pixels = self._rounded(((pixels - low) * (255 / (high - low))).clip(0, 255))
        if self.size[0]:
            down, across = self._resampling(pixels)
            pixels = self._rounded(down @ self._rounded(pixels @ across.T)).clip(0, 255)
        return pixels.half().float() / 255  # as the converted data is stored

    def _rounded(self, pixels: Tensor) -> Tensor:
        return pixels.round().clip(0, 255) if self.intake.is_8_bit else pixels

    def _scale(self, raw: Tensor, pixels: Tensor) -> Tensor:
        """Black and white. A program cannot ask for its input's type, so it tries how that counts."""
        intake, corner = self.intake, raw[:1, 0, 0, 0]
        is_float = (_as_double(torch.full_like(corner, 0.5)) > 0).all()
        is_byte = (_as_double(torch.full_like(corner, -1)) == 255).all()
        are_bytes, are_unit, are_usable = scale_rule(
            intake, is_byte, is_float, pixels.min(), pixels.max()
        )
        ends = in_words(intake.pixel_range)
        torch._assert_async(
            are_usable, f"pixels must be finite, and run from {ends} for black to white"
        )
        own, unit, in_bytes = pixels.new_tensor([intake.pixel_range, UNIT, BYTES])
        return torch.where(are_bytes, in_bytes, torch.where(are_unit, unit, own))

    def _resampling(self, pixels: Tensor) -> list[Tensor]:
        """Pillow's Lanczos filter, as a matrix [new, old] for the height and one for the width."""
        centres = [pixels.new_ones(length).cumsum(0) - 0.5 for length in pixels.shape[2:]]
        old, new = torch.stack([each[-1] + 0.5 for each in centres]), pixels.new_tensor(self.size)
        taken = (old / new).min() * new if self.intake.fit == "crop" else old
        filled = (old / (old / new).max()).round() if self.intake.fit == "pad" else new
        matrices = []
        for axis, step in enumerate(taken / filled):
            at = pixels.new_ones(self.size[axis]).cumsum(0)[:, None] - 0.5
            at = at - ((new - filled)[axis] / 2).round()
            x = (centres[axis] - (old - taken)[axis] / 2 - at * step) / step.clip(min=1)
            weights = FILTERS[Image.Resampling.LANCZOS](x)
            is_inside = (at > 0) & (at < filled[axis])
            matrices.append(torch.where(is_inside, weights / weights.sum(1, keepdim=True), 0))
        return matrices
