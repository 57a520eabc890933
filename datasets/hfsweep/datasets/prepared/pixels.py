"""Images in any usual form, brought to one size and to the scale from 0 to 255."""

import numpy as np
from PIL import Image, ImageOps

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.formats.arrays import MOST_VALUES
from hfsweep.datasets.meaning.reading import MAX_SIDE, Reading
from hfsweep.datasets.prepared.exposure import BYTES, Range
from hfsweep.datasets.source import Intake, Shape

MAX_CHANNELS = 1024
LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
LANCZOS = Image.Resampling.LANCZOS


def channels_first(shape: Shape) -> bool:
    """Of [rows, ...]. Beyond four channels, they are the axis that is unlike the two sides."""
    if len(shape) != 4 or shape[3] <= 4:
        return False
    _, first, middle, last = shape
    return first <= 4 or (first != middle and (middle == last or first < last))


def image_shape(shape: Shape) -> Shape:
    """(height, width, channels) of an array of images."""
    if len(shape) not in (3, 4) or 0 in shape:
        raise InputError(
            f"the images have shape {shape}; expected [rows, height, width], with an optional axis "
            "of channels before or after height and width. `kind: vectors` reads them as vectors"
        )
    return (*shape[2:], shape[1]) if channels_first(shape) else (*shape, 1)[1:4]


def channels_last(block: Array) -> Array:
    if block.ndim == 3:
        return block[..., None]
    return np.moveaxis(block, 1, 3) if channels_first(block.shape) else block


def framed_shape(given: Shape, reading: Reading, has_alpha: bool) -> Shape:
    """What becomes of an image of (height, width, channels)."""
    height, width, channels = given
    if height * width * channels > MOST_VALUES:
        raise InputError(
            f"an image of {height:,} x {width:,} x {channels:,} is over the limit of {MOST_VALUES:,} values; "
            "save smaller images"
        )
    if reading.size is None:  # the paper's size
        height = width = 32 if (height, width) == (32, 32) else 64
    elif reading.size != "keep":
        height, width = (reading.size,) * 2 if isinstance(reading.size, int) else reading.size
    elif not height:
        raise InputError("its images differ in size; give a `size`")
    if max(height, width) > MAX_SIDE or channels > MAX_CHANNELS:
        raise InputError(
            f"images of {height:,} x {width:,} x {channels:,} are over the limit of {MAX_SIDE:,} on each axis; "
            "give a smaller `size`"
        )
    if reading.channels in ("grey", "rgb") and channels > 4:
        raise InputError(
            f"{channels} channels cannot be made {reading.channels}; remove the key `channels`"
        )
    return height, width, {"grey": 1, "rgb": 3}.get(reading.channels or "", channels - has_alpha)


def on_scale(block: Array, scale: Range, as_bytes: bool, has_alpha: bool) -> Array:
    """From 0 to 255. Transparency has its type's full range, whatever the colours have."""
    if has_alpha:
        full = (0, np.iinfo(block.dtype).max) if block.dtype in (np.uint8, np.uint16) else scale
        parts = (block[..., :-1], scale), (block[..., -1:], full)
        return np.concatenate([on_scale(part, ends, as_bytes, False) for part, ends in parts], -1)
    if block.dtype == np.uint8:  # a table of 256 values is far quicker than arithmetic
        if as_bytes and scale == BYTES:
            return block
        return np.asarray(on_scale(np.arange(256), scale, as_bytes, False)[block])
    exact = block.astype(np.float32 if block.itemsize < 4 or block.dtype == np.float32 else float)
    scaled: Array = ((exact - scale[0]) * (255 / (scale[1] - scale[0]))).clip(0, 255)
    return np.rint(scaled).astype(np.uint8) if as_bytes else scaled.astype(np.float32)


def to_pixels(block: Array, scale: Range, shape: Shape, intake: Intake) -> Array:
    """From [rows, height, width, channels] on that scale, to observations of that shape."""
    height, width, channels = shape
    has_alpha = intake.background is not None and block.shape[3] in (2, 4)
    block = on_scale(block, scale, intake.is_8_bit, has_alpha)
    if has_alpha:
        alpha = block[..., -1:].astype(np.float32)
        mixed = (block[..., :-1] * alpha + (intake.background or 0) * (255 - alpha)) / 255
        block = mixed.astype(block.dtype)
    if block.shape[3] == 3 > channels == 1:
        block = np.rint(block @ LUMA).astype(np.uint8) if intake.is_8_bit else block @ LUMA
    if channels in (2, 4) and block.shape[3] == channels - 1:  # an opaque image among clear ones
        block = np.pad(block, [(0, 0)] * 3 + [(0, 1)], constant_values=255)
    if block.shape[1:3] != (height, width):
        block = np.stack([_resized(image, (width, height), intake.fit) for image in block])
    block = block if intake.is_8_bit else block.clip(0, 255).astype(np.float16)
    return np.ascontiguousarray(np.broadcast_to(block, (len(block), *shape)))


def _resized(image: Array, size: tuple[int, int], fit: str) -> Array:
    resize = {"stretch": Image.Image.resize, "crop": ImageOps.fit, "pad": ImageOps.pad}
    if image.dtype == np.uint8 and image.shape[2] == 3:  # the same result, in half the time
        return np.asarray(resize[fit](Image.fromarray(image), size, LANCZOS))  # type: ignore[operator]
    planes = [Image.fromarray(plane) for plane in np.moveaxis(image, 2, 0)]
    return np.stack([resize[fit](plane, size, LANCZOS) for plane in planes], axis=2)  # type: ignore[operator]
