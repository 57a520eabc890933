"""A dataset given by its path. It counts by its content, wherever it lies."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt

from hfsweep.datasets.benchmarks import BENCHMARKS, Benchmark
from hfsweep.datasets.checksums import checksum
from hfsweep.datasets.component import digest
from hfsweep.datasets.factors import Array
from hfsweep.datasets.folders import ImageFolder
from hfsweep.datasets.layouts import read_arrays
from hfsweep.datasets.prepared import Contents, load_prepared
from hfsweep.datasets.source import Dataset, Description, Source


class DataFile(Source):
    name = "file"
    path: Path
    size: int | None = Field(None, gt=0, le=1024)
    factor_sizes: tuple[PositiveInt, ...] = ()

    @classmethod
    def reference(cls) -> str:
        return f"{cls.__module__}:{cls.__qualname__}"

    def label(self) -> str:
        return self._benchmark.name if self._benchmark else self.path.name

    def describe(self) -> Description:
        return self._description

    def identity(self) -> dict[str, Any]:
        if self._benchmark:
            return self._benchmark.identity()
        identity = super().identity()
        del identity["settings"]["path"]
        return identity | {"content": self._content}

    def load(self) -> Dataset:
        if self._benchmark:
            return self._benchmark.load_from(self.path)
        return load_prepared(f"file-{digest(self.identity())}", lambda _: self._read())

    def factors(self) -> Array:
        return self._read().factors

    def _read(self) -> Contents:
        if self.path.is_dir():
            return ImageFolder(self.path).read(self.size)
        return read_arrays(self.path, self.size, self.factor_sizes)

    # These travel with the object, so a worker that has the data prepared never opens the file.

    @cached_property
    def _description(self) -> Description:
        return self._read().description

    @cached_property
    def _content(self) -> str:
        return ImageFolder(self.path).checksum() if self.path.is_dir() else checksum(self.path)

    @cached_property
    def _benchmark(self) -> Benchmark | None:
        for benchmark in BENCHMARKS.values():
            same_form = benchmark.official == self._description
            if same_form and benchmark().is_official(self.path):
                return benchmark()
        return None
