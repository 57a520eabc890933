"""The pixels of a folder of images."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from hfsweep.core.errors import InputError
from hfsweep.core.hashing import digest
from hfsweep.core.types import Array
from hfsweep.datasets.listing import list_images
from hfsweep.datasets.prepared.checksums import checksum_of_all
from hfsweep.datasets.prepared.converted import Contents
from hfsweep.datasets.prepared.exposure import Scale, survey, visible_background
from hfsweep.datasets.prepared.pixels import Framing, to_pixels

ORIENTATION = ExifTags.Base.Orientation  # from 5 on, height and width are swapped
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP")  # some others would start outside programs
OTHER_BYTE = {"16B": "16L", "16L": "16B", "16N": "16B"}


class ImageFolder:
    def __init__(
        self, folder: Path, factors: Sequence[str] | None = None, table: Path | None = None
    ) -> None:
        self._folder = folder.resolve()
        listing = list_images(self._folder, table, factors)
        self._paths, self._places, self.labels = listing.paths, listing.places, listing.labels

    def checksum(self) -> str:
        """Of images and classes: how the spreadsheet was saved makes no difference."""
        classes = self.labels.space.names, self.labels.factors.tolist()
        return digest([checksum_of_all(self._paths), *classes], 64)

    def read(self, framing: Framing) -> Contents:
        sizes, grey, clear, deep, stacks = set(), True, [], [], []
        for row, path in enumerate(self._paths):
            with self._open(row) as image:
                turned = framing.size == "keep" and image.getexif().get(ORIENTATION, 0) > 4
                sizes.add(image.size if turned else image.size[::-1])
                grey &= Image.getmodebase(image.mode) == "L"
                clear += [row] * image.has_transparency_data
                deep += [row] * _is_deep(image)
                stacks += [path.name] * (
                    image.format != "MPO" and getattr(image, "is_animated", False)
                )
        if len(sizes) > 1 and framing.size == "keep":
            raise InputError(f"the images in {self._folder} differ in size; give a `size`")
        mode = ("L" if grey else "RGB") + "A" * bool(clear)
        given = (*(sizes.pop() if len(sizes) == 1 else (0, 0)), len(mode))
        shape = framing.shape(given)
        scale, notes = self._scale(framing, deep, mode)
        # The scale is for the images of over 8 bits, if there are any.
        scaled = set(deep or range(len(self._paths)) if scale else ())

        def as_bytes(rows: Sequence[int], keep_alpha: bool) -> Iterator[Array]:
            for row in rows:
                pixels = self._pixels(row, mode, keep_alpha)
                yield _on_scale(pixels, scale) if scale and row in scaled else pixels

        reading, corrections = [], list(self.labels.corrections)
        if deep and framing.scale is None and scale != Scale(0, 65_535):
            reading.append(str(scale))
            corrections.append("its pixels were taken to have 16 bits")
        if framing.background is None and framing.has_alpha(len(mode)):
            found = visible_background(self._paths, lambda: as_bytes(clear, True))
            framing = replace(framing, background=found)
            reading += [found] * (found != "black")
            corrections += ["its dark drawings were put on black"] * (found != "black")
        if stacks:
            notes.append(
                f"warning: only the first frame is read of {len(stacks):,} files, such as {stacks[0]}"
            )

        def blocks() -> Iterator[Array]:
            rows, keep = range(len(self._paths)), framing.channels == "keep"
            exact = replace(framing, size=(shape[0], shape[1]))
            # Bytes that never pass 1 mean black and white, as in dSprites.
            binary = not scale and all(block.max() <= 1 for block in as_bytes(rows, keep))
            return (
                to_pixels(block * 255 if binary else block, exact) for block in as_bytes(rows, keep)
            )

        about = self.labels.describe(shape, [*framing.notes(given), *notes])
        about = replace(about, corrections=tuple(corrections), reading=" ".join(reading))
        return Contents(about, self.labels, blocks)

    def _scale(
        self, framing: Framing, deep: list[int], mode: str
    ) -> tuple[Scale | None, list[str]]:
        if not deep:
            return framing.scale, []

        def colours() -> Iterator[tuple[str, Array]]:
            for row in deep:
                pixels = self._pixels(row, mode, False)
                yield (
                    str(self._paths[row]),
                    pixels[..., :-1] if pixels.shape[3] in (2, 4) else pixels,
                )

        values = survey([self._paths[row] for row in deep], colours)
        scale = framing.scale or values.usual_scale()
        notes = values.notes(scale, framing.scale is not None)
        if len(deep) < len(self._paths):
            notes.append(f"that scale is for its {len(deep):,} images of over 8 bits")
        return scale, notes

    def _pixels(self, row: int, mode: str, keep_alpha: bool) -> Array:
        """[1, height, width, channels]. An opaque image gets no alpha unless it is to be kept."""
        with self._open(row) as image:
            has_low_bytes = _has_low_bytes(image)
            upright = ImageOps.exif_transpose(image)
            own = mode if upright.has_transparency_data or keep_alpha else mode.removesuffix("A")
            if upright.mode.startswith(("I", "F")):
                plane = np.asarray(upright)
                planes = [plane] * len(own.removesuffix("A"))
                return np.stack(planes + [np.full(plane.shape, 65_535)] * ("A" in own), -1)[None]
            pixels = np.atleast_3d(np.asarray(upright.convert(own)))[None]
        if not has_low_bytes:
            return pixels
        with self._open(row) as image:  # Pillow gives one byte of 16-bit colours, so read the other
            image.tile = [tile._replace(args=_other_byte(tile.args)) for tile in image.tile]
            low = np.asarray(ImageOps.exif_transpose(image).convert(own))
        return np.asarray(pixels.astype(np.uint16) << 8 | low)

    @contextmanager
    def _open(self, row: int) -> Iterator[ImageFile.ImageFile]:
        try:
            with Image.open(self._paths[row], formats=FORMATS) as image:
                yield image
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            problem = f"cannot read the image {self._paths[row]}: {error}"
            raise InputError(": ".join(filter(None, [self._places[row], problem]))) from None


def _raw_mode(arguments: object) -> str:
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _has_low_bytes(image: ImageFile.ImageFile) -> bool:
    raw = _raw_mode(image.tile[0].args) if image.tile else ""
    return raw.startswith("RGB") and raw[-3:] in OTHER_BYTE


def _other_byte(arguments: object) -> tuple[object, ...] | str:
    raw = _raw_mode(arguments)
    swapped = raw[:-3] + OTHER_BYTE[raw[-3:]]
    return (swapped, *arguments[1:]) if isinstance(arguments, tuple) else swapped


def _is_deep(image: ImageFile.ImageFile) -> bool:
    return image.mode.startswith(("I", "F")) or _has_low_bytes(image)


def _on_scale(pixels: Array, scale: Scale) -> Array:
    """Transparency has its file's full range, whatever the colours have."""
    if pixels.shape[3] not in (2, 4):
        return scale.to_bytes(pixels)
    full = Scale(0, 255 if pixels.dtype == np.uint8 else 65_535)
    return np.concatenate([scale.to_bytes(pixels[..., :-1]), full.to_bytes(pixels[..., -1:])], -1)
