"""Images in any usual form, brought to uint8 [rows, height, width, channels]."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.prepared.exposure import SHADES, Background, Scale
from hfsweep.datasets.source import Shape

Fit = Literal["stretch", "crop", "pad"]
Channels = Literal["keep", "grey", "rgb"]
MAX_SIDE, MAX_CHANNELS = 1024, 1024
MOST_VALUES = 250_000_000  # of one image before it is resized
LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
LANCZOS = Image.Resampling.LANCZOS


@dataclass(frozen=True)
class Framing:
    """A spec's `size`, `fit`, `channels`, `pixel_range` and `background`."""

    size: int | tuple[int, int] | Literal["keep"] | None = None
    fit: Fit = "stretch"
    channels: Channels | None = None
    scale: Scale | None = None
    background: Background | None = None

    def shape(self, given: Shape) -> Shape:
        """What becomes of an image of (height, width, channels)."""
        height, width, channels = given
        if height * width * channels > MOST_VALUES:
            raise InputError(
                f"an image of {height:,} x {width:,} x {channels:,} is over the limit of {MOST_VALUES:,} values"
            )
        if self.size is None:  # the paper's size, which trial ids rest on
            height = width = 32 if (height, width) == (32, 32) else 64
        elif self.size != "keep":
            height, width = (self.size, self.size) if isinstance(self.size, int) else self.size
        if max(height, width) > MAX_SIDE or channels > MAX_CHANNELS:
            raise InputError(
                f"images of {height:,} x {width:,} x {channels:,} are over the limit of {MAX_SIDE:,}"
            )
        if self.channels in ("grey", "rgb") and channels > 4:
            raise InputError(f"{channels} channels cannot be made {self.channels}")
        wanted = {"grey": 1, "rgb": 3}.get(self.channels or "")
        return height, width, wanted or channels - self.has_alpha(channels)

    def has_alpha(self, channels: int) -> bool:
        return channels in (2, 4) and self.channels != "keep"

    def notes(self, given: Shape) -> list[str]:
        notes, shape = [], self.shape(given)
        if self.size is None and shape[:2] != given[:2]:
            notes.append(
                f"the images are brought to {shape[0]} x {shape[1]}; `size` gives another size, or `keep`"
            )
        if self.channels is None and self.has_alpha(given[2]):
            notes.append(
                f"the last of {given[2]} channels is taken for transparency, on a "
                f"{self.background or 'black'} `background`; `channels: keep` keeps it as a channel"
            )
        return notes


def channels_first(shape: Shape) -> bool:
    """Of [rows, ...]. Beyond four channels, they are the axis that is unlike the two sides."""
    if len(shape) != 4 or shape[3] <= 4:
        return False
    _, first, middle, last = shape
    return first <= 4 or (first != middle and (middle == last or first < last))


def stored_shape(shape: Shape) -> Shape:
    """(height, width, channels) of an array of images."""
    if len(shape) not in (3, 4) or 0 in shape:
        raise InputError(
            f"the images have shape {shape}; expected [rows, height, width], with an optional axis "
            "of channels before or after height and width. Vectors go in an array named 'observations'"
        )
    return (*shape[2:], shape[1]) if channels_first(shape) else (*shape, 1)[1:4]


def channels_last(block: Array) -> Array:
    if block.ndim == 3:
        return block[..., None]
    return np.moveaxis(block, 1, 3) if channels_first(block.shape) else block


def to_pixels(block: Array, framing: Framing) -> Array:
    """From bytes [rows, height, width, channels]."""
    height, width, channels = framing.shape(block.shape[1:])
    if framing.has_alpha(block.shape[3]):
        alpha, shade = block[..., -1:].astype(np.uint16), SHADES[framing.background or "black"]
        block = ((block[..., :-1] * alpha + shade * (255 - alpha)) // 255).astype(np.uint8)
    if block.shape[3] > channels:
        block = np.rint(block @ LUMA).astype(np.uint8)
    if block.shape[1:3] != (height, width):
        block = np.stack([_resized(image, (width, height), framing.fit) for image in block])
    return np.ascontiguousarray(np.broadcast_to(block, (len(block), height, width, channels)))


def _resized(image: Array, size: tuple[int, int], fit: Fit) -> Array:
    resize = {"stretch": Image.Image.resize, "crop": ImageOps.fit, "pad": ImageOps.pad}
    planes = [Image.fromarray(plane) for plane in np.moveaxis(image, 2, 0)]
    return np.stack([resize[fit](plane, size, LANCZOS) for plane in planes], axis=2)  # type: ignore[operator]
