"""The converted form of a dataset: raw pixels that every process maps, and class indices."""

import json
import logging
import math
import mmap
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from hfsweep.datasets.cache import prepare_once, require_space
from hfsweep.datasets.factors import Array, FactorSpace
from hfsweep.datasets.source import Dataset, Description

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Contents:
    """What a reader finds in a file. Only `pixels()` reads the images."""

    description: Description
    factors: Array
    pixels: Callable[[], Iterator[Array]]


def load_prepared(key: str, read: Callable[[Path], Contents]) -> Dataset:
    """`read` is called only if the data is not prepared yet, with a folder for passing files."""
    folder = prepare_once(key, lambda partial: _write(partial, read, key))
    description = _read_description(folder)
    with (folder / "images.u8").open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    images = np.frombuffer(mapped, np.uint8).reshape(description.rows, *description.image_shape)
    return Dataset(description, np.load(folder / "factors.npy"), images.__getitem__)


def _read_description(folder: Path) -> Description:
    saved = json.loads((folder / "description.json").read_bytes())
    space = FactorSpace(tuple(saved["space"]["names"]), tuple(map(tuple, saved["space"]["values"])))
    return Description(saved["rows"], tuple(saved["image_shape"]), space, saved["family"])


def _write(folder: Path, read: Callable[[Path], Contents], name: str) -> None:
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        (folder / "images.u8").open("wb") as file,
    ):
        contents = read(Path(scratch))
        description = contents.description
        size = description.rows * math.prod(description.image_shape)
        require_space(size, name)
        if size > 1e8:
            log.info("Preparing %s (%.1f GB), once on this machine.", name, size / 1e9)
        for block in contents.pixels():
            file.write(block.data)
    np.save(folder / "factors.npy", contents.factors)
    (folder / "description.json").write_text(json.dumps(asdict(description)))
