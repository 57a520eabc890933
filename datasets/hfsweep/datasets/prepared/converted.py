"""The converted form of a dataset: raw observations that every process maps, and their labels."""

import json
import logging
import mmap
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.factors import FactorSpace
from hfsweep.datasets.meaning.labels import Labels
from hfsweep.datasets.prepared.cache import require_space
from hfsweep.datasets.prepared.checksums import open_verified
from hfsweep.datasets.source import Dataset, Description

log = logging.getLogger(__name__)
IMAGES, VECTORS = "images.u8", "vectors.f32"


@dataclass(frozen=True)
class Contents:
    """What a reader finds in a file. Only `blocks()` reads the observations."""

    description: Description
    labels: Labels
    blocks: Callable[[], Iterator[Array]]


def load_prepared(key: str, about: Description, read: Callable[[Path], Contents]) -> Dataset:
    """`read` is called only if the data is not prepared yet, with a folder for passing files."""
    data = open_verified(
        key, lambda folder: _write(folder, read, key), partial(open_prepared, about=about)
    )
    if not about.space.real:
        return data

    # Exact values can change while the bins, and so the key, stay the same.
    def write_values(folder: Path) -> None:
        np.save(folder / "values.npy", np.asarray(read(folder).labels.values))

    def read_values(folder: Path) -> Array:
        return np.asarray(np.load(folder / "values.npy", mmap_mode="r"))

    return replace(data, values=open_verified(f"values-{about.labels}", write_values, read_values))


def open_prepared(folder: Path, about: Description) -> Dataset:
    name, dtype = (IMAGES, np.uint8) if about.is_image else (VECTORS, np.float32)
    with (folder / name).open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    observations = np.frombuffer(mapped, dtype).reshape(about.rows, *about.shape)
    values, split = (
        np.load(file, mmap_mode="r") if file.exists() else None
        for file in (folder / "values.npy", folder / "split.npy")
    )
    return Dataset(about, np.load(folder / "factors.npy"), observations.__getitem__, values, split)


def write_labels(folder: Path, about: Description, labels: Labels) -> None:
    for name in ("factors", "values", "split"):
        if (array := getattr(labels, name)) is not None:
            np.save(folder / f"{name}.npy", array)
    (folder / "description.json").write_text(json.dumps(asdict(about)))


def read_description(folder: Path) -> Description:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    saved = json.loads(
        (folder / "description.json").read_bytes(),
        object_hook=lambda entries: {key: frozen(value) for key, value in entries.items()},
    )
    return Description(**saved | {"space": FactorSpace(**saved["space"])})


def _write(folder: Path, read: Callable[[Path], Contents], name: str) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        contents = read(Path(scratch))
        about = contents.description
        require_space(about.nbytes, name)
        if about.nbytes > 1e8:
            log.info("Preparing %s (%.1f GB), once on this machine.", name, about.nbytes / 1e9)
        with (folder / (IMAGES if about.is_image else VECTORS)).open("wb") as file:
            for block in contents.blocks():
                file.write(block.data)
    write_labels(folder, about, replace(contents.labels, values=None))
