"""A folder of images, with their factors in `labels.csv`."""

import logging
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from hfsweep.core.errors import InputError, prefixed
from hfsweep.core.hashing import digest
from hfsweep.core.types import Array
from hfsweep.datasets.checksums import checksum_of_all
from hfsweep.datasets.labels import Labels, picked
from hfsweep.datasets.pixels import Framing, converted
from hfsweep.datasets.prepared import Contents
from hfsweep.datasets.sheets import Sheet, read_sheet

log = logging.getLogger(__name__)
SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
ORIENTATION = ExifTags.Base.Orientation  # from 5 on, height and width are swapped
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP")  # some others would start outside programs


class ImageFolder:
    def __init__(self, folder: Path, factors: Sequence[str] | None = None) -> None:
        self._folder = folder.resolve()
        files = sorted(
            p for p in self._folder.rglob("*") if not p.name.startswith(".") and p.is_file()
        )
        labels = next(
            (p for p in files if p.parent == self._folder and p.name.lower() == "labels.csv"), None
        )
        self._sheet = labels and read_sheet(
            labels, lambda names: "file" in names, "a column named `file`"
        )
        self._paths = self._listed(self._sheet, files) if self._sheet else self._all(files)
        columns = self._sheet.columns if self._sheet else {}
        candidates = {name: name for name in columns if name not in ("file", "split")}
        with prefixed(labels or folder):
            names, sheet = picked(candidates, factors), self._sheet
            self.labels = Labels.of(
                len(self._paths), {name: sheet.labels(name) for name in names} if sheet else {}
            )
            if sheet and "split" in columns:
                self.labels = replace(self.labels, split=sheet.split())

    def _all(self, files: list[Path]) -> list[Path]:
        paths = [
            p
            for p in files
            if p.suffix.lower() in SUFFIXES and p.resolve().is_relative_to(self._folder)
        ]
        if not paths:
            raise InputError(f"{self._folder} holds no images")
        return paths

    def _listed(self, sheet: Sheet, files: list[Path]) -> list[Path]:
        # macOS spells accents in file names otherwise than spreadsheets do, and Windows ignores case.
        spelled: dict[str, list[Path]] = {}
        for path in files:
            spelled.setdefault(unicodedata.normalize("NFC", str(path)).casefold(), []).append(path)
        rows: dict[Path, int] = {}
        for row, name in enumerate(sheet.text("file")):
            path = self._folder / name.replace("\\", "/").replace("\0", "")
            alike = spelled.get(str(path).casefold(), [])
            path = (alike[0] if len(alike) == 1 else path).resolve()
            if not path.is_relative_to(self._folder):
                raise sheet.error(row, f"{name} lies outside the folder")
            if not path.is_file():
                raise sheet.error(row, f"there is no image {name}")
            if rows.setdefault(path, row) != row:
                raise sheet.error(row, f"{name} is listed in line {sheet.lines[rows[path]]} too")
        for path in files:
            if path.suffix.lower() in SUFFIXES and path.resolve() not in rows:
                log.warning(
                    "%s has no row in labels.csv, so it and any like it are left out.", path
                )
                break
        return list(rows)

    def checksum(self) -> str:
        """Of images and classes: how the spreadsheet was saved makes no difference."""
        classes = self.labels.space.names, self.labels.factors.tolist()
        return digest([checksum_of_all(self._paths), *classes], 64)

    def read(self, framing: Framing) -> Contents:
        sizes, grey, alpha = set(), True, False
        for row in range(len(self._paths)):
            with self._open(row) as image:
                turned = framing.size == "keep" and image.getexif().get(ORIENTATION, 0) > 4
                sizes.add(image.size if turned else image.size[::-1])
                grey &= Image.getmodebase(image.mode) == "L"
                alpha |= image.has_transparency_data
        if len(sizes) > 1 and framing.size == "keep":
            raise InputError(f"the images in {self._folder} differ in size; give a `size`")
        mode = ("L" if grey else "RGB") + "A" * alpha
        given = (*(sizes.pop() if len(sizes) == 1 else (0, 0)), len(mode))
        shape = framing.shape(given)
        exact = replace(framing, size=(shape[0], shape[1]))
        return Contents(
            self.labels.describe(shape, framing.notes(given)),
            self.labels,
            lambda: converted(
                lambda: self._images(mode, framing.channels == "keep"), exact, self._folder
            ),
        )

    def _images(self, mode: str, keep: bool) -> Iterator[Array]:
        for row in range(len(self._paths)):
            with self._open(row) as image:
                upright = ImageOps.exif_transpose(image)
                if upright.mode.startswith("I;16"):
                    upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
                if upright.mode in ("I", "F"):
                    raise ValueError("it has 32 bits a pixel; save it with 8 or 16")
                # An opaque image has no alpha, which would hide that its pixels are 0 and 1.
                own = mode if upright.has_transparency_data or keep else mode.removesuffix("A")
                pixels = np.atleast_3d(np.asarray(upright.convert(own)))
            yield pixels[None]

    @contextmanager
    def _open(self, row: int) -> Iterator[Image.Image]:
        try:
            with Image.open(self._paths[row], formats=FORMATS) as image:
                yield image
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            problem = f"cannot read the image {self._paths[row]}: {error}"
            raise (
                self._sheet.error(row, problem) if self._sheet else InputError(problem)
            ) from None
