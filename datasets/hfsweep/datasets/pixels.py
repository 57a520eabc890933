"""Images in any usual form, brought to uint8 [rows, height, width, 1 or 3]."""

from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from hfsweep.datasets.errors import InputError
from hfsweep.datasets.factors import Array


def channels_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 4 and shape[3] > 4


def image_shape(shape: tuple[int, ...], size: int | None, origin: object) -> tuple[int, int, int]:
    """(height, width, channels) of what `to_pixels` makes of an array of this shape."""
    if len(shape) not in (3, 4) or 0 in shape or (channels_first(shape) and shape[1] > 4):
        raise InputError(
            f"{origin}: the images have shape {shape}; expected [rows, height, width], with an "
            "optional axis of up to 4 channels before or after height and width"
        )
    height, width, channels = (*shape[2:], shape[1]) if channels_first(shape) else (*shape, 1)[1:4]
    size = working_size((height, width), size)
    return size, size, 1 if channels < 3 else 3


def working_size(sides: tuple[int, ...], asked: int | None) -> int:
    """Unless asked otherwise, images that no built-in model fits are brought to the paper's size."""
    return asked or (32 if sides == (32, 32) else 64)


def converted(blocks: Callable[[], Iterator[Array]], size: int, origin: object) -> Iterator[Array]:
    # Integers that never pass 1 mean black and white, as in dSprites.
    binary = all(b.dtype.kind in "ui" and b.min() >= 0 and b.max() <= 1 for b in blocks())
    row = 0
    for block in blocks():
        yield to_pixels(block.astype(np.uint8) * 255 if binary else block, size, origin, row)
        row += len(block)


def to_pixels(block: Array, size: int, origin: object, first_row: int = 0) -> Array:
    """Floats and booleans run from 0 to 1, integers to 255. Transparency shows black."""
    if block.dtype.kind not in "buif":
        raise InputError(f"{origin}: the images are of type {block.dtype}, not numbers")
    if block.dtype != np.uint8:
        top = 255 if block.dtype.kind in "ui" else 1
        outside = ~((block >= 0) & (block <= top + 1e-6))
        if outside.any():
            where = np.unravel_index(outside.argmax(), block.shape)
            raise InputError(
                f"{origin}: image {first_row + where[0]} (from 0) has the value {block[where]}; "
                f"{block.dtype} pixels must lie between 0 and {top}"
            )
        block = np.rint(block.astype(np.float32) * (255 / top)).astype(np.uint8)
    if block.ndim == 3:
        block = block[..., None]
    elif channels_first(block.shape):
        block = np.moveaxis(block, 1, 3)
    if block.shape[3] in (2, 4):
        block = (block[..., :-1].astype(np.uint16) * block[..., -1:] // 255).astype(np.uint8)
    if block.shape[1:3] != (size, size):
        planes = block[..., 0] if block.shape[3] == 1 else block
        resized = [
            Image.fromarray(p).resize((size, size), Image.Resampling.LANCZOS) for p in planes
        ]
        block = np.stack([np.atleast_3d(np.asarray(image)) for image in resized])
    return np.ascontiguousarray(block)
