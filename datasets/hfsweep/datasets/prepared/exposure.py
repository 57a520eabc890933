"""One scale and one background for all images of a dataset, chosen from the values that they hold."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.prepared.checksums import remembered

Background = Literal["black", "grey", "white"]
SHADES: dict[Background, int] = {"black": 0, "grey": 128, "white": 255}
DEPTHS = {2**bits - 1: bits for bits in (8, 10, 12, 14, 16)}  # by their largest value
SAMPLE = 1000  # values of each block, for the range that most of them lie in
FAINT = 1 / 8  # of the scale


@dataclass(frozen=True)
class Scale:
    """The values that become black and white."""

    low: float = 0
    high: float = 255

    def to_bytes(self, block: Array) -> Array:
        if self == Scale() and block.dtype == np.uint8:
            return block
        if block.dtype.kind in "ui" and self.low == 0 and self.high in DEPTHS:
            shift = DEPTHS[int(self.high)] - 8
            return np.asarray(block.astype(np.int64).clip(0, int(self.high)) >> shift, np.uint8)
        scaled = (block.astype(np.float32) - self.low) * (255 / (self.high - self.low))
        return np.asarray(np.rint(scaled.clip(0, 255)), np.uint8)

    def __str__(self) -> str:
        return f"{self.low:,.6g} to {self.high:,.6g}"


@dataclass(frozen=True)
class Values:
    """What a dataset's pixels hold."""

    low: float
    high: float
    most_from: float  # all but a thousandth on either side
    most_to: float
    whole: bool

    def usual_scale(self) -> Scale:
        if self.low >= 0 and self.high <= 1 + 1e-6:
            return Scale(0, 1)
        if self.low >= -1 and self.high <= 1 and self.high - self.low > 1:
            return Scale(-1, 1)
        for top in DEPTHS:
            if self.low >= 0 and self.high <= top and (self.whole or top == 255 < 4 * self.high):
                return Scale(0, top)
        return Scale(self.low, self.high if self.high > self.low else self.low + 1)

    def notes(self, scale: Scale, is_given: bool) -> list[str]:
        note = f"its pixels run from {Scale(self.low, self.high)}, and {scale} is taken for black to white"
        if is_given:
            return [
                note + "; the rest is cut off" * (self.low < scale.low or self.high > scale.high)
            ]
        notes = [f"{note}; `pixel_range` gives another scale"]
        if 0 < self.most_to - self.most_from < FAINT * (scale.high - scale.low):
            notes.append(
                f"warning: nearly all pixels lie from {Scale(self.most_from, self.most_to)}, so on "
                "that scale the images are faint; give that as `pixel_range`"
            )
        return notes


def survey(files: Sequence[Path], blocks: Callable[[], Iterable[tuple[str, Array]]]) -> Values:
    """Each block of images comes with a name for its rows, in which {} stands for the row."""

    def read() -> str:
        low, high, whole, samples, first = math.inf, -math.inf, True, [], 0
        rng = np.random.default_rng(0)
        for place, block in blocks():
            if block.dtype.kind == "f" and not (finite := np.isfinite(block)).all():
                where = np.unravel_index(finite.argmin(), block.shape)
                name = place.replace("{}", str(first + where[0]))
                raise InputError(f"{name} has the value {block[where]}; pixels must be finite")
            low, high = min(low, float(block.min())), max(high, float(block.max()))
            whole = whole and (block.dtype.kind != "f" or not (block % 1).any())
            count = min(SAMPLE * len(block), 100 * SAMPLE) if first < 10_000 else 10 * len(block)
            samples.append(block.flat[rng.integers(block.size, size=count)].astype(np.float32))
            first += len(block)
        most = np.quantile(np.concatenate(samples), [0.001, 0.999], method="nearest").tolist()
        return json.dumps(astuple(Values(low, high, most[0], most[1], whole)))

    return Values(*json.loads(remembered(files, "values", read)))


def visible_background(files: Sequence[Path], blocks: Callable[[], Iterable[Array]]) -> Background:
    """For bytes [rows, height, width, channels] whose last is transparency: black, unless a
    drawing would vanish on it."""

    def read() -> Background:
        dark = light = False
        for block in blocks():
            colours, alpha = block[..., :-1], block[..., -1]
            is_drawing, ink = (alpha == 0).any((1, 2)), 0.9 * alpha.sum((1, 2))
            dark |= (is_drawing & ((alpha * (colours.max(3) < 48)).sum((1, 2)) > ink)).any()
            light |= (is_drawing & ((alpha * (colours.min(3) > 207)).sum((1, 2)) > ink)).any()
        return "black" if not dark else "grey" if light else "white"

    return remembered(files, "background", read)  # type: ignore[return-value]
