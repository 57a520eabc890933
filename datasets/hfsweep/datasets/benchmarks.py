"""The official benchmarks, by name."""

import logging
from pathlib import Path
from typing import ClassVar, NamedTuple

from hfsweep.datasets import factors
from hfsweep.datasets.cache import data_home
from hfsweep.datasets.checksums import checksum
from hfsweep.datasets.errors import InputError
from hfsweep.datasets.layouts import read_arrays
from hfsweep.datasets.prepared import Contents, load_prepared
from hfsweep.datasets.source import Dataset, Description, Source

log = logging.getLogger(__name__)


class OfficialFile(NamedTuple):
    url: str
    checksum: str  # algorithm:digits

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def matches(self, path: Path) -> bool:
        return checksum(path, self.checksum.partition(":")[0]) == self.checksum


class Benchmark(Source):
    official: ClassVar[Description]
    files: ClassVar[tuple[OfficialFile, ...]]  # any one of them will do
    licence: ClassVar[str]
    checksum_is_certain: ClassVar[bool] = True

    def describe(self) -> Description:
        return self.official

    def load(self) -> Dataset:
        return self.load_from(None)

    def load_from(self, path: Path | None) -> Dataset:
        return load_prepared(self.name, lambda: self._checked(path or self._find()))

    def _find(self) -> Path:
        for file in self.files:
            if (data_home() / file.name).is_file():
                return data_home() / file.name
        raise InputError(
            f"{self.name} is not on this machine: download {self.files[0].url} into {data_home()}"
        )

    def _checked(self, path: Path) -> Contents:
        contents = read_arrays(path)
        if contents.description != self.official:
            raise InputError(
                f"{path} has {contents.description.rows:,} rows with factor sizes "
                f"{contents.description.space.sizes}, but {self.name} has {self.official.rows:,} "
                f"with {self.official.space.sizes}; to use this file, give its path as the dataset"
            )
        if not any(file.matches(path) for file in self.files):
            problem = f"{path} does not have the official checksum of {self.name}"
            if self.checksum_is_certain:
                raise InputError(f"{problem}; to use it anyway, give its path as the dataset")
            log.warning("%s, which was taken on its earlier host; going on", problem)
        return contents


_DSPRITES = (
    "https://raw.githubusercontent.com/google-deepmind/dsprites-dataset/master/"
    "dsprites_ndarray_co1sh3sc6or40x32y32_64x64"
)
_MPI3D = "https://huggingface.co/datasets/waleedgondal/mpi3d/resolve/main/mpi3d"


class DSprites(Benchmark):
    name = "dsprites"
    licence = "Apache-2.0"
    official = Description(737_280, (64, 64, 1), factors.DSPRITES, "dsprites")
    files = (
        OfficialFile(f"{_DSPRITES}.npz", "md5:7da33b31b13a06f4b04a70402ce90c2e"),
        OfficialFile(
            f"{_DSPRITES}.hdf5",
            "sha256:729fa22e884c9c500e1f17415d580746b4c5894fbbb780a1319bbcfa39a745bb",
        ),
    )


class Shapes3D(Benchmark):
    name = "shapes3d"
    licence = "Apache-2.0"
    official = Description(480_000, (64, 64, 3), factors.SHAPES3D, "shapes3d")
    files = (
        OfficialFile(
            "https://storage.googleapis.com/3d-shapes/3dshapes.h5",
            "sha256:0a0f6ed98baff276a50f3a081a7434d788da63cb135a98189b2a5b5769be1785",
        ),
    )


class MPI3D(Benchmark):
    name = "mpi3d"
    licence = "CC BY 4.0"
    official = Description(1_036_800, (64, 64, 3), factors.MPI3D, "mpi3d")
    files = (OfficialFile(f"{_MPI3D}_toy.npz", "md5:55889cb7c7dfc655d6e0277beee88868"),)
    checksum_is_certain = False


BENCHMARKS: tuple[type[Benchmark], ...] = (DSprites, Shapes3D, MPI3D)
