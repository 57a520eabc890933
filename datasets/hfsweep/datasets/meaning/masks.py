"""Segmentation masks that lie beside their images, and are no samples of their own."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.formats.images import pictures_at

WORD = r"(?:mask|seg|segmentation|label|annotation|gt|ground[ _-]?truth|trimap)s?"
IN_NAME = re.compile(rf"^{WORD}(?:[ _.-]|(?=\d))|(?:^|[ _.-]){WORD}(?:[ _.-]?\d+)?$")
IMAGE_IN_NAME = re.compile(r"^(?:image|img)(?:[ _.-]|(?=\d))|(?:^|[ _.-])(?:image|img)$")
FOLDER = re.compile(rf"(?:.+[ _.-])?{WORD}", re.IGNORECASE)
LOOKED_AT, FEW_SHADES = 8, 32


def without_masks(
    folder: Path, paths: Sequence[str], choice: str | None, notes: list[str]
) -> list[str]:
    """Both names and pixels must tell: `ann_mask.png` may be a photograph of Ann in a mask."""
    marked, plain = dict[str, str](), set[str]()
    for path in map(PurePosixPath, paths):
        stem = path.stem.casefold()
        bare = IN_NAME.sub("", stem)
        if bare != stem or any(map(FOLDER.fullmatch, path.parent.parts)):
            marked[str(path)] = IMAGE_IN_NAME.sub("", bare)
        else:
            plain.add(IMAGE_IN_NAME.sub("", stem))
    paired = [path for path, stem in marked.items() if stem in plain]
    if choice == "keep" or not paired or 2 * len(paired) < len(marked):
        return list(paths)
    counted = f"{len(marked):,} images, such as {paired[0]}"
    if not choice:
        some = pictures_at([folder / path for path in paired[:: len(paired) // LOOKED_AT + 1]])
        are_flat = [_is_flat(image) for image in some.blocks()]
        if not any(are_flat):
            notes.append(
                f"{counted}, are named as masks but do not look like them, so they count as "
                "samples; `masks: ignore` leaves them out"
            )
            return list(paths)
        if not all(are_flat):
            raise InputError(
                f"{counted}, may be masks of the others; `masks: ignore` leaves them out, and "
                "`masks: keep` takes them as samples"
            )
    notes.append(f"left out, as they are masks of the others: {counted}; `masks: keep` reads them")
    return [path for path in paths if path not in marked]


def _is_flat(image: Array) -> bool:
    """It has a few shades, or else black and white that JPEG has blurred."""
    top = float(image.max())
    at_ends = (image < 0.04 * top) | (image > 0.96 * top)
    return len(np.unique(image)) <= FEW_SHADES or bool(at_ends.mean() > 0.9)
