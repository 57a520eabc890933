"""Converting images: their shape, one scale and background for them all, and then their pixels."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.formats.arrays import StoredArray
from hfsweep.datasets.formats.images import Pictures
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.prepared import pixels
from hfsweep.datasets.prepared.exposure import BYTES, SHADES, UNIT, survey, visible_background
from hfsweep.datasets.prepared.inputs import as_observations
from hfsweep.datasets.source import Intake, Shape


class ImageConversion:
    def __init__(self, array: StoredArray, reading: Reading) -> None:
        self._array, self._reading, self.notes = array, reading, list[str]()
        self._are_files = isinstance(array, Pictures)
        self._given = array.shape[1:] if self._are_files else pixels.image_shape(array.shape)
        # An array cannot say that a channel is transparency, so only the spec can.
        is_said = self._are_files or bool(reading.background or reading.channels)
        self._has_alpha = self._given[2] in (2, 4) and is_said and reading.channels != "keep"
        self.shape: Shape = pixels.framed_shape(self._given, reading, self._has_alpha)

    def intake(self) -> Intake:
        """With what the spec leaves open chosen from the images, and noted."""
        array, reading, intake = self._array, self._reading, self._scale()
        if self.shape[:2] != self._given[:2]:
            intake = replace(intake, fit=reading.fit)
            if reading.size is None:
                sides = f"{self.shape[0]} x {self.shape[1]}"
                self.notes.append(
                    f"the images are resized to {sides}; give another `size`, or `size: keep`"
                )
        channels = self._given[2]
        if channels > 4:
            axis = "second" if pixels.channels_first(array.shape) else "last"
            self.notes.append(
                f"the {axis} axis of its {array.shape} is taken for {channels} channels"
            )
        if self._has_alpha:
            background = reading.background or visible_background(self._clear_images(intake))
            intake = replace(intake, background=SHADES[background])
            self.notes.append(
                f"the last of {channels} channels is transparency, on a {background} `background`; "
                "`channels: keep` keeps it as a channel"
            )
        elif channels in (2, 4) and not reading.channels:
            self.notes.append(
                f"all {channels} channels are data; if the last is transparency, give a `background`"
            )
        if isinstance(array, Pictures) and array.stacks:
            self.notes.append(
                f"warning: only the first frame is read of {len(array.stacks):,} files, "
                f"such as {array.place(array.stacks[0])}"
            )
        return intake

    def write(self, intake: Intake, path: Path) -> None:
        with path.open("wb") as file:
            for block in self._array.blocks():
                file.write(as_observations(block, self.shape, intake, is_new=False).data)

    def _scale(self) -> Intake:
        given = self._reading.pixel_range
        colours = (block[..., :-1] if self._is_clear(block) else block for block in self._blocks())
        if self._array.dtype == np.uint8:
            # Bytes that never pass 1 mean black and white, as in dSprites.
            low, high = given or (UNIT if all(block.max() <= 1 for block in colours) else BYTES)
            return Intake((float(low), float(high)))
        values = survey(self._array, colours)
        low, high = scale = given or values.usual_range()
        self.notes += values.notes(scale, bool(given))
        # A folder may have 8-bit files among the others, which keep the scale of bytes.
        is_8_bit = values.fit_bytes(scale) and (scale == BYTES or not self._are_files)
        return Intake((float(low), float(high)), is_8_bit, clips=values.exceed(scale))

    def _clear_images(self, intake: Intake) -> Iterator[Array]:
        for block in filter(self._is_clear, self._blocks()):
            scale = BYTES if block.dtype == np.uint8 else intake.pixel_range
            yield pixels.on_scale(block, scale, as_bytes=True, has_alpha=True)

    def _is_clear(self, block: Array) -> bool:
        return self._has_alpha and block.shape[3] in (2, 4)

    def _blocks(self) -> Iterator[Array]:
        return map(pixels.channels_last, self._array.blocks())
