"""Encoded images, in files or in a table's column."""

import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import ExifTags, Image, ImageFile, ImageOps

from hfsweep.core.errors import InputError
from hfsweep.core.threads import in_threads
from hfsweep.core.types import Array
from hfsweep.datasets.formats.arrays import StoredArray
from hfsweep.datasets.formats.column import Column

ORIENTATION = ExifTags.Base.Orientation  # from 5 on, height and width are swapped
# The first would start Ghostscript, and Pillow only recognises the others.
NOT_OPENED = {"EPS", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}
OTHER_BYTE = {"16B": "16L", "16L": "16B", "16N": "16B"}
Opener = Callable[[int], Path | io.BytesIO]


@dataclass(frozen=True)
class Pictures(StoredArray):
    """Each block is one image, [1, height, width, channels]. Sides that differ are 0 in `shape`.

    A second or fourth channel is transparency; an image without any has no such channel.
    """

    stacks: tuple[int, ...] = ()  # the rows whose files have further frames


@cache
def _formats() -> dict[str, str]:
    known = Image.registered_extensions().items()
    return {suffix: name for suffix, name in known if name in Image.OPEN.keys() - NOT_OPENED}


def is_image_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in _formats()


def as_counted(name: str) -> list[str | int]:
    """A key by which part-2 comes before part-10."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]


def files_below(folder: Path) -> list[Path]:
    """Links are followed, and hidden files and folders are passed over."""

    def walk(place: Path, above: frozenset[Path]) -> Iterator[Path]:
        for path in place.iterdir():
            if path.name.startswith(".") or path.name in ("__MACOSX", "@eaDir"):
                continue
            if not path.is_dir():
                yield path
            elif (real := path.resolve()) not in above:  # a link may lead back up
                yield from walk(path, above | {real})

    return sorted(walk(folder, frozenset([folder.resolve()])))


def holds_images(column: Column) -> bool:
    kind = column.cells.type
    if (
        pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0
    ):  # as Hugging Face saves them
        return True
    if not (pa.types.is_binary(kind) or pa.types.is_large_binary(kind)):
        return False
    try:  # or else they are ids or hashes
        return bool(pictures_in(replace(column, cells=column.cells[:1])))
    except InputError:
        return False


def pictures_in(column: Column) -> Pictures:
    cells = column.cells
    content = cells.field("bytes") if pa.types.is_struct(cells.type) else cells

    def opener(row: int) -> io.BytesIO:
        return io.BytesIO(content[row].as_py() or b"")

    return pictures(len(cells), opener, lambda row: f"{column.place(row)}: {column.name}")


def pictures_at(paths: Sequence[Path]) -> Pictures:
    return pictures(len(paths), paths.__getitem__, lambda row: str(paths[row]))


def pictures(count: int, opener: Opener, place: Callable[[int], str]) -> Pictures:
    formats = [name for name in Image.ID if name in _formats().values()] if _formats() else []

    @contextmanager
    def opened(row: int) -> Iterator[ImageFile.ImageFile]:
        try:
            with Image.open(opener(row), formats=formats) as image:
                yield image
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(
                f"{place(row)}: cannot read this image: {error}. Replace it or remove it."
            ) from None

    sizes, grey, clear, deep, stacks = set(), True, False, False, []
    for row in range(count):
        with opened(row) as image:
            # Asking a PNG file for EXIF data that it has not declared would decode it.
            turned = "exif" in image.info and image.getexif().get(ORIENTATION, 0) > 4
            sizes.add(image.size if turned else image.size[::-1])
            if _loses_low_bytes(image):
                raise ValueError(
                    "its 16 bits would be cut to 8; save it as a TIFF or an RGB PNG file"
                )
            grey &= Image.getmodebase(image.mode) == "L"
            clear |= image.has_transparency_data
            deep |= image.mode.startswith(("I", "F")) or _has_low_bytes(image)
            if image.format != "MPO" and getattr(image, "is_animated", False):
                stacks.append(row)
    mode = "L" if grey else "RGB"

    def pixels(row: int) -> Array:
        with opened(row) as image:
            has_low_bytes = _has_low_bytes(image)
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith(("I", "F")):
                return np.stack([np.asarray(image)] * len(mode), -1)
            own = mode + "A" if image.has_transparency_data else mode
            high = np.atleast_3d(np.asarray(image if image.mode == own else image.convert(own)))
        if not has_low_bytes:
            return high
        with opened(row) as image:  # Pillow gives one byte of 16-bit colours, so read the other
            image.tile = [tile._replace(args=_other_byte(tile.args)) for tile in image.tile]
            low = np.asarray(ImageOps.exif_transpose(image).convert(own))
        return np.asarray(high.astype(np.uint16) << 8 | low)

    return Pictures(
        "images",
        (count, *(sizes.pop() if len(sizes) == 1 else (0, 0)), len(mode) + clear),
        np.dtype(np.float32 if deep else np.uint8),
        lambda: (image[None] for image in in_threads(pixels, range(count))),
        place=place,
        stacks=tuple(stacks),
    )


def _raw_mode(arguments: object) -> str:
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _has_low_bytes(image: ImageFile.ImageFile) -> bool:
    raw = _raw_mode(image.tile[0].args) if image.tile else ""
    return raw.startswith("RGB") and raw[-3:] in OTHER_BYTE


def _loses_low_bytes(image: ImageFile.ImageFile) -> bool:
    arguments = image.tile[0].args if image.tile else None
    if image.format == "PPM" and image.mode == "RGB" and isinstance(arguments, tuple):
        return bool(arguments[-1] > 255)
    return _raw_mode(arguments) == "LA;16B"


def _other_byte(arguments: object) -> tuple[object, ...] | str:
    raw = _raw_mode(arguments)
    swapped = raw[:-3] + OTHER_BYTE[raw[-3:]]
    return (swapped, *arguments[1:]) if isinstance(arguments, tuple) else swapped
