"""A folder of images, with their factors in `labels.csv`."""

import logging
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from hfsweep.datasets.checksums import checksum_of_all
from hfsweep.datasets.component import digest
from hfsweep.datasets.errors import InputError
from hfsweep.datasets.factors import Array, FactorSpace, classify
from hfsweep.datasets.pixels import converted, working_size
from hfsweep.datasets.prepared import Contents
from hfsweep.datasets.sheets import Sheet, read_sheet
from hfsweep.datasets.source import Description

log = logging.getLogger(__name__)
SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP")  # some others would start outside programs


class ImageFolder:
    def __init__(self, folder: Path) -> None:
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
        self.space, self.factors = FactorSpace(), np.empty((len(self._paths), 0), np.int32)
        if self._sheet and (names := [name for name in self._sheet.columns if name != "file"]):
            self.space, self.factors = classify(names, [self._sheet.labels(name) for name in names])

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
        return digest([checksum_of_all(self._paths), self.space.names, self.factors.tolist()], 64)

    def read(self, size: int | None) -> Contents:
        sizes, grey = set(), True
        for row in range(len(self._paths)):
            with self._open(row) as image:
                sizes.add(image.size)
                grey &= Image.getmodebase(image.mode) == "L"
        size = working_size(sizes.pop() if len(sizes) == 1 else (0, 0), size)
        description = Description(len(self._paths), (size, size, 1 if grey else 3), self.space)
        return Contents(
            description,
            self.factors,
            lambda: converted(lambda: self._images(grey), size, self._folder),
        )

    def _images(self, grey: bool) -> Iterator[Array]:
        for row in range(len(self._paths)):
            with self._open(row) as image:
                upright = ImageOps.exif_transpose(image)
                if upright.mode.startswith("I;16"):
                    upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
                if upright.mode in ("I", "F"):
                    raise ValueError("it has 32 bits a pixel; save it with 8 or 16")
                mode = ("L" if grey else "RGB") + "A" * upright.has_transparency_data
                pixels = np.atleast_3d(np.asarray(upright.convert(mode)))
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
