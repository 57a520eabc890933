"""Images in any usual form, brought to uint8 [rows, height, width, channels]."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.source import Shape

Fit = Literal["stretch", "crop", "pad"]
Channels = Literal["keep", "grey", "rgb"]
MAX_SIDE, MAX_CHANNELS = 1024, 1024
MOST_VALUES = 250_000_000  # of one image before it is resized
LANCZOS = Image.Resampling.LANCZOS


@dataclass(frozen=True)
class Framing:
    """A spec's `size`, `fit` and `channels`."""

    size: int | tuple[int, int] | Literal["keep"] | None = None
    fit: Fit = "stretch"
    channels: Channels | None = None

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
                f"the last of {given[2]} channels is taken for transparency and shown as black; "
                "`channels: keep` keeps it as a channel"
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


def converted(
    blocks: Callable[[], Iterator[Array]], framing: Framing, origin: object
) -> Iterator[Array]:
    # Integers that never pass 1 mean black and white, as in dSprites.
    binary = all(b.dtype.kind in "ui" and b.min() >= 0 and b.max() <= 1 for b in blocks())
    row = 0
    for block in blocks():
        yield to_pixels(block.astype(np.uint8) * 255 if binary else block, framing, origin, row)
        row += len(block)


def to_pixels(block: Array, framing: Framing, origin: object, first_row: int = 0) -> Array:
    """Floats and booleans run from 0 to 1, integers to 255. Transparency shows black."""
    block = _as_bytes(block, origin, first_row)
    if block.ndim == 3:
        block = block[..., None]
    elif channels_first(block.shape):
        block = np.moveaxis(block, 1, 3)
    height, width, channels = framing.shape(block.shape[1:])
    if framing.has_alpha(block.shape[3]):
        block = (block[..., :-1].astype(np.uint16) * block[..., -1:] // 255).astype(np.uint8)
    if block.shape[3] > channels:
        block = np.rint(block @ np.array([[0.299], [0.587], [0.114]], np.float32)).astype(
            np.uint8
        )  # luma
    if block.shape[1:3] != (height, width):
        block = np.stack([_resized(image, (width, height), framing.fit) for image in block])
    return np.ascontiguousarray(np.broadcast_to(block, (len(block), height, width, channels)))


def _as_bytes(block: Array, origin: object, first_row: int) -> Array:
    if block.dtype.kind not in "buif":
        raise InputError(f"{origin}: the images are of type {block.dtype}, not numbers")
    if block.dtype == np.uint8:
        return block
    top = 255 if block.dtype.kind in "ui" else 1
    outside = ~((block >= 0) & (block <= top + 1e-6))
    if outside.any():
        where = np.unravel_index(outside.argmax(), block.shape)
        raise InputError(
            f"{origin}: image {first_row + where[0]} (from 0) has the value {block[where]}; "
            f"{block.dtype} pixels must lie between 0 and {top}"
        )
    return np.asarray(np.rint(block.astype(np.float32) * (255 / top)).astype(np.uint8))


def _resized(image: Array, size: tuple[int, int], fit: Fit) -> Array:
    resize = {"stretch": Image.Image.resize, "crop": ImageOps.fit, "pad": ImageOps.pad}
    planes = [Image.fromarray(plane) for plane in np.moveaxis(image, 2, 0)]
    return np.stack([resize[fit](plane, size, LANCZOS) for plane in planes], axis=2)  # type: ignore[operator]
