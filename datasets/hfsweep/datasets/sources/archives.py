"""Readers of Cars3D and SmallNORB. Archives are streamed, and nothing is unpacked to disk."""

import gzip
import io
import math
import tarfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.factors import SMALLNORB, FactorSpace, by_index
from hfsweep.datasets.formats.arrays import StoredArray
from hfsweep.datasets.meaning.labels import Labels
from hfsweep.datasets.meaning.observations import Meaning
from hfsweep.datasets.prepared.inputs import as_observations
from hfsweep.datasets.source import Intake, Shape

NORB_TYPES: dict[int, np.dtype] = {0x1E3D4C55: np.dtype("u1"), 0x1E3D4C54: np.dtype("<i4")}
DAMAGE = tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, KeyError, ValueError


@contextmanager
def _whole(path: Path) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise InputError(f"{path} is damaged or not the expected file: {error!r:.200}") from None


def _meaning(labels: Labels, shape: Shape, blocks: Callable[[], Iterator[Array]]) -> Meaning:
    images = StoredArray("images", (len(labels.factors), *shape), np.dtype(np.uint8), blocks)
    return Meaning(images, True, lambda rows: labels)


def read_cars3d(path: Path) -> Meaning:
    from scipy.io import loadmat  # slow to import

    cars: dict[str, Array] = {}
    order: list[str] = []
    with _whole(path), tarfile.open(path, "r|*") as archive:
        for member in archive:
            name = PurePosixPath(member.name)
            if name.parent.parts[-2:] == ("data", "cars") and member.isfile():
                content = archive.extractfile(member).read()  # type: ignore[union-attr]
                if name.name == "list.txt":
                    order = [line.removesuffix(".mat") for line in content.decode().split()]
                elif name.suffix == ".mat" and not name.name.startswith("."):
                    views = loadmat(io.BytesIO(content))["im"]  # [y, x, rgb, azimuth, elevation]
                    views = views.transpose(4, 3, 0, 1, 2).reshape(4 * 24, 128, 128, 3)
                    cars[name.stem] = as_observations(views, (64, 64, 3), Intake())
        if not order:
            raise KeyError("data/cars/list.txt")
        blocks = [cars[name] for name in order]
    space = FactorSpace.of_sizes(object=len(order), elevation=4, azimuth=24)
    labels = Labels(space, space.grid())
    return _meaning(labels, (64, 64, 3), lambda: iter(blocks))


def read_smallnorb(paths: Sequence[Path]) -> Meaning:
    """From the dat, cat and info files of the training split, then those of the testing split."""
    columns = []
    for dat, cat, info in (paths[:3], paths[3:]):
        category, details = (np.concatenate(list(_norb_blocks(path))) for path in (cat, info))
        if not len(category) == len(details) == _norb_shape(dat)[0]:
            raise InputError(
                f"{dat.name}, {cat.name} and {info.name} differ in their number of rows"
            )
        columns.append(np.column_stack([category, details]))
    labels = Labels(*by_index(SMALLNORB, list(np.concatenate(columns).T)))

    def pixels() -> Iterator[Array]:
        for path in paths[::3]:
            for block in _norb_blocks(path):
                yield block[:, 0]  # the first camera

    return _meaning(labels, (96, 96), pixels)


def _norb_header(file: gzip.GzipFile) -> tuple[np.dtype, list[int]]:
    magic, rank = np.frombuffer(file.read(8), "<i4").tolist()
    return NORB_TYPES[magic], np.frombuffer(file.read(4 * max(rank, 3)), "<i4")[:rank].tolist()


def _norb_shape(path: Path) -> list[int]:
    with _whole(path), gzip.open(path) as file:
        return _norb_header(file)[1]


def _norb_blocks(path: Path) -> Iterator[Array]:
    with _whole(path), gzip.open(path) as file:
        dtype, (rows, *shape) = _norb_header(file)
        for start in range(0, rows, 1000):
            count = min(1000, rows - start)
            content = file.read(count * math.prod(shape) * dtype.itemsize)
            yield np.frombuffer(content, dtype).reshape(count, *shape)
