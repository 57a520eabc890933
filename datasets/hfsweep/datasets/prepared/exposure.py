"""One scale and one background for all images of a dataset, chosen from the values that they hold."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.formats.arrays import StoredArray

Range = tuple[float, float]  # the values that become black and white
BYTES, UNIT = (0, 255), (0, 1)
SHADES = {"black": 0, "grey": 128, "white": 255}
DEPTHS = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
SAMPLE = 1000  # values of each image, for the range that most of them lie in
FAINT = 1 / 8  # of the scale


def in_words(ends: Range) -> str:
    return f"{ends[0]:,.6g} to {ends[1]:,.6g}"


@dataclass(frozen=True)
class Values:
    """What a dataset's pixels hold."""

    ends: Range
    most: Range  # all but a thousandth on either side
    whole: bool
    in_255ths: bool  # as 8-bit images are after a division by 255

    def usual_range(self) -> Range:
        low, high = self.ends
        if low >= 0 and high <= 1 + 1e-6:
            return UNIT
        if low >= -1 and high <= 1 and high - low > 1:
            return -1, 1
        for top in DEPTHS:
            if low >= 0 and high <= top and (self.whole or top == 255 < 4 * high):
                return 0, top
        return low, high if high > low else low + 1

    def fit_bytes(self, scale: Range) -> bool:
        return self.whole if scale == BYTES else self.in_255ths and scale == UNIT

    def exceed(self, scale: Range) -> bool:
        return self.ends[0] < scale[0] or self.ends[1] > scale[1] + 1e-6

    def notes(self, scale: Range, is_given: bool) -> list[str]:
        note = f"its pixels run from {in_words(self.ends)}, and {in_words(scale)} is taken for black to white"
        if is_given:
            return [f"{note}; the rest is cut off" if self.exceed(scale) else note]
        notes = [f"{note}; `pixel_range` gives another scale"]
        if 0 < self.most[1] - self.most[0] < FAINT * (scale[1] - scale[0]):
            notes.append(
                f"warning: nearly all pixels lie from {in_words(self.most)}, so on "
                "that scale the images are faint; give that as `pixel_range`"
            )
        return notes


def survey(images: StoredArray, colours: Iterable[Array]) -> Values:
    """Of blocks without transparency. Among deeper images, 8-bit ones keep a scale of their own."""
    low, high, whole, in_255ths, samples, first = math.inf, -math.inf, True, True, [], 0
    rng = np.random.default_rng(0)
    for block in colours:
        first += len(block)
        if block.dtype == np.uint8 != images.dtype:
            continue
        if block.dtype.kind == "f":
            if not (finite := np.isfinite(block)).all():
                where = np.unravel_index(finite.argmin(), block.shape)
                place = images.place(first - len(block) + int(where[0]))
                raise InputError(f"{place} has the value {block[where]}; pixels must be finite")
            whole = whole and not (block % 1).any()
            scaled = block.astype(np.float32) * 255 if in_255ths else np.zeros(1)
            in_255ths = in_255ths and bool(abs(scaled - scaled.round()).max() < 1e-3)
        low, high = min(low, float(block.min())), max(high, float(block.max()))
        count = min(SAMPLE * len(block), 100 * SAMPLE) if first < 10_000 else 10 * len(block)
        samples.append(block.flat[rng.integers(block.size, size=count)].astype(np.float32))
    most = np.quantile(np.concatenate(samples), [0.001, 0.999], method="nearest").tolist()
    return Values((low, high), (most[0], most[1]), whole, in_255ths)


def visible_background(blocks: Iterable[Array]) -> str:
    """For pixels whose last channel is transparency: black, unless a drawing would vanish on it."""
    dark = light = False
    for block in blocks:
        colours, alpha = block[..., :-1], block[..., -1].astype(float)
        is_drawing, ink = (alpha == 0).any((1, 2)), 0.9 * alpha.sum((1, 2))
        dark |= (is_drawing & ((alpha * (colours.max(3) < 48)).sum((1, 2)) > ink)).any()
        light |= (is_drawing & ((alpha * (colours.min(3) > 207)).sum((1, 2)) > ink)).any()
    return "black" if not dark else "grey" if light else "white"
