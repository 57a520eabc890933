"""The official benchmarks, by name."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import ClassVar

from hfsweep.core.errors import InputError
from hfsweep.datasets import factors
from hfsweep.datasets.formats.files import TABLES, format_of, open_file
from hfsweep.datasets.formats.table import Hints
from hfsweep.datasets.meaning.observations import Meaning, interpret
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.prepared.cache import data_home, prepared_folder, require_space
from hfsweep.datasets.prepared.conversion import described, shape_of
from hfsweep.datasets.prepared.converted import load_named
from hfsweep.datasets.source import Dataset, Description, Intake, Source
from hfsweep.datasets.sources import archives
from hfsweep.datasets.sources.download import OfficialFile, download, offline

log = logging.getLogger(__name__)


class Benchmark(Source):
    official: ClassVar[Description]
    files: ClassVar[tuple[OfficialFile, ...]]
    alternatives: ClassVar[tuple[OfficialFile, ...]] = ()  # each does instead of `files`
    checksum_is_certain: ClassVar[bool] = True

    def read(self, paths: Sequence[Path]) -> AbstractContextManager[Meaning]:
        return interpret(paths[0], Reading())

    def describe(self) -> Description:
        return self.official

    def is_ready(self) -> bool:
        return prepared_folder(self.name).exists()

    def load(self) -> Dataset:
        return load_named(self.name, self.official, self._obtain)

    def load_from(self, path: Path) -> Dataset:
        """From a file that the user has; a benchmark of several files, from their folder."""
        folder = path if path.is_dir() else path.parent
        is_the_file = len(self.files) == 1 and path != folder
        paths = [path] if is_the_file else [folder / file.name for file in self.files]
        return load_named(self.name, self.official, lambda _: self._checked(paths))

    def is_official(self, path: Path) -> bool:
        return any(file.matches(path) for file in (*self.files, *self.alternatives))

    @contextmanager
    def _obtain(self, scratch: Path) -> Iterator[Meaning]:
        with ExitStack() as stack:
            for files in (self.files, *([file] for file in self.alternatives)):
                if all(map(Path.is_file, paths := [data_home() / file.name for file in files])):
                    yield stack.enter_context(self._checked(paths))
                    return
            try:
                if offline():
                    raise InputError(
                        f"{self.name} is not in {data_home()}, and HFSWEEP_OFFLINE is set"
                    )
                downloads = sum(file.megabytes for file in self.files) * 10**6
                require_space(self.official.nbytes + downloads, self.name)
                paths = [self._download(file, scratch) for file in self.files]
                meaning = stack.enter_context(self._checked(paths))
            except InputError as error:
                urls = " ".join(file.url for file in self.files)
                raise InputError(
                    f"{error}. By hand: get {urls} and run `hfsweep data import {self.name} PATH`"
                ) from None
            yield meaning

    def _download(self, file: OfficialFile, scratch: Path) -> Path:
        """Only a file with the official checksum outlives the scratch folder."""
        kept = data_home() / file.name
        if kept.is_file():
            return kept
        path = download(file, scratch, self.checksum_is_certain)
        is_official = self.checksum_is_certain or file.matches(path)
        return Path(shutil.move(path, kept)) if is_official else path

    @contextmanager
    def _checked(self, paths: Sequence[Path]) -> Iterator[Meaning]:
        if missing := [path for path in paths if not path.is_file()]:
            raise InputError(f"{missing[0]}: no such file")
        with self.read(paths) as meaning:
            found = described(meaning.labels(None), shape_of(meaning, Reading()))
            if found != (official := self.official):
                raise InputError(
                    f"{paths[0]} has {found.rows:,} rows of shape {found.shape}, but {self.name} has "
                    f"{official.rows:,} of {official.shape}, with factor sizes {official.space.sizes}; "
                    "to use another file, give its path as the dataset"
                )
            self._check_files(paths)
            yield meaning

    def _check_files(self, paths: Sequence[Path]) -> None:
        for path in (path for path in paths if not self.is_official(path)):
            problem = f"{path} does not have the official checksum of {self.name}"
            if self.checksum_is_certain:
                raise InputError(f"{problem}; to use it anyway, give its path as the dataset")
            log.warning("%s, which was taken on its earlier host; going on.", problem)


_DSPRITES = (
    "https://raw.githubusercontent.com/google-deepmind/dsprites-dataset/master/"
    "dsprites_ndarray_co1sh3sc6or40x32y32_64x64"
)
_MPI3D = "https://huggingface.co/datasets/waleedgondal/mpi3d/resolve/main/mpi3d"
_NORB = "https://cs.nyu.edu/~ylclab/data/norb-v1.0-small/smallnorb"
_NORB_TRAINING = f"{_NORB}-5x46789x9x18x6x2x96x96-training"
_NORB_TESTING = f"{_NORB}-5x01235x9x18x6x2x96x96-testing"


class DSprites(Benchmark):
    """White shapes on black (Matthey et al. 2017)."""

    name = "dsprites"
    licence = "Apache-2.0"
    official = Description(
        737_280, (64, 64, 1), factors.DSPRITES, "dsprites", intake=Intake((0, 1))
    )
    files = (OfficialFile(f"{_DSPRITES}.npz", "md5:7da33b31b13a06f4b04a70402ce90c2e", 30),)
    alternatives = (
        OfficialFile(
            f"{_DSPRITES}.hdf5",
            "sha256:729fa22e884c9c500e1f17415d580746b4c5894fbbb780a1319bbcfa39a745bb",
            30,
        ),
    )


class Shapes3D(Benchmark):
    """A solid in a room (Burgess and Kim 2018)."""

    name = "shapes3d"
    licence = "Apache-2.0"
    official = Description(480_000, (64, 64, 3), factors.SHAPES3D, "shapes3d")
    files = (
        OfficialFile(
            "https://storage.googleapis.com/3d-shapes/3dshapes.h5",
            "sha256:0a0f6ed98baff276a50f3a081a7434d788da63cb135a98189b2a5b5769be1785",
            270,
        ),
    )


class MPI3D(Benchmark):
    """A robot arm with an object, simply rendered (Gondal et al. 2019)."""

    name = "mpi3d"
    licence = "CC BY 4.0"
    official = Description(1_036_800, (64, 64, 3), factors.MPI3D, "mpi3d")
    files = (OfficialFile(f"{_MPI3D}_toy.npz", "md5:55889cb7c7dfc655d6e0277beee88868", 12_800),)
    checksum_is_certain = False

    def _check_files(self, paths: Sequence[Path]) -> None:
        # The variants look alike, so only a checksum can tell that one was taken for another.
        for other in (MPI3D, MPI3DRealistic, MPI3DReal):
            if other.name != self.name and other().is_official(paths[0]):
                raise InputError(f"{paths[0]} is {other.name}, not {self.name}")
        super()._check_files(paths)


class MPI3DRealistic(MPI3D):
    """MPI3D, realistically rendered."""

    name = "mpi3d-realistic"
    files = (
        OfficialFile(f"{_MPI3D}_realistic.npz", "md5:59a6225b88b635365f70c91b3e52f70f", 12_800),
    )


class MPI3DReal(MPI3D):
    """MPI3D, photographed."""

    name = "mpi3d-real"
    files = (OfficialFile(f"{_MPI3D}_real.npz", "md5:0f33f609918fb5c97996692f91129802", 12_800),)


class Cars3D(Benchmark):
    """Models of cars from many angles (Reed et al. 2015)."""

    name = "cars3d"
    licence = "see its authors' page"
    official = Description(17_568, (64, 64, 3), factors.CARS3D)
    files = (
        OfficialFile(
            "http://www.scottreed.info/files/nips2015-analogy-data.tar.gz",
            "md5:4e866a7919c1beedf53964e6f7a23686",
            2000,
        ),
    )

    def read(self, paths: Sequence[Path]) -> AbstractContextManager[Meaning]:
        return nullcontext(archives.read_cars3d(paths[0]))


class SmallNORB(Benchmark):
    """Photographs of toys (LeCun et al. 2004)."""

    name = "smallnorb"
    licence = "research use"
    official = Description(48_600, (64, 64, 1), factors.SMALLNORB)
    files = (
        OfficialFile(f"{_NORB_TRAINING}-dat.mat.gz", "md5:66054832f9accfe74a0f4c36a75bc0a2", 450),
        OfficialFile(f"{_NORB_TRAINING}-cat.mat.gz", "md5:23c8b86101fbf0904a000b43d3ed2fd9", 1),
        OfficialFile(f"{_NORB_TRAINING}-info.mat.gz", "md5:51dee1210a742582ff607dfd94e332e3", 1),
        OfficialFile(f"{_NORB_TESTING}-dat.mat.gz", "md5:e4ad715691ed5a3a5f138751a4ceb071", 450),
        OfficialFile(f"{_NORB_TESTING}-cat.mat.gz", "md5:5aa791cd7e6016cf957ce9bdb93b8603", 1),
        OfficialFile(f"{_NORB_TESTING}-info.mat.gz", "md5:a9454f3864d7fd4bb3ea7fc3eb84924e", 1),
    )

    def read(self, paths: Sequence[Path]) -> AbstractContextManager[Meaning]:
        return nullcontext(archives.read_smallnorb(paths))


BENCHMARKS: dict[str, type[Benchmark]] = {
    cls.name: cls
    for cls in (DSprites, Shapes3D, MPI3D, MPI3DRealistic, MPI3DReal, Cars3D, SmallNORB)
}


def official_benchmark(path: Path) -> Benchmark | None:
    """The benchmark whose official file this is. Only a file of its length is worth hashing."""
    if format_of(path) in TABLES:
        return None
    with open_file(path, Hints()) as contents:
        lengths = {array.shape[0] for array in contents.arrays.values()}
    candidates = (cls() for cls in BENCHMARKS.values() if cls.official.rows in lengths)
    return next((benchmark for benchmark in candidates if benchmark.is_official(path)), None)
