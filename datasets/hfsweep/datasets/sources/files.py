"""A dataset given by its path. It counts by its content, wherever it lies."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, field_validator

from hfsweep.core.component import Names
from hfsweep.core.errors import InputError, choose
from hfsweep.core.hashing import digest
from hfsweep.core.types import Array
from hfsweep.datasets import table_files
from hfsweep.datasets.folders import ImageFolder
from hfsweep.datasets.layouts import read_arrays
from hfsweep.datasets.listing import list_images
from hfsweep.datasets.prepared.checksums import checksum, open_verified
from hfsweep.datasets.prepared.converted import (
    Contents,
    load_prepared,
    open_prepared,
    read_description,
)
from hfsweep.datasets.prepared.exposure import Background, Scale
from hfsweep.datasets.prepared.pixels import MAX_SIDE, Channels, Fit, Framing
from hfsweep.datasets.source import Dataset, Description, Source
from hfsweep.datasets.sources.benchmarks import BENCHMARKS, Benchmark

Side = Annotated[int, Field(gt=0, le=MAX_SIDE)]


class DataFile(Source):
    """Your own images or vectors: a folder, or an .npz, .npy, HDF5, CSV or Parquet file."""

    name = "file"
    path: Path = Field(description="The file or folder.")
    size: Side | tuple[Side, Side] | Literal["keep"] | None = Field(
        None,
        description="Of images: a side, [height, width], or `keep`. Default: 64, or 32 if they are.",
    )
    fit: Fit = Field("stretch", description="How an image of another shape is brought to `size`.")
    channels: Channels | None = Field(
        None, description="Of images. Default: as they are, but a second or fourth is transparency."
    )
    pixel_range: tuple[float, float] | None = Field(
        None, description="The values that are black and white. Default: chosen from all images."
    )
    background: Background | None = Field(
        None, description="Behind what is transparent. Default: black, unless drawings are dark."
    )
    labels: Path | None = Field(
        None, description="A table of labels: by file name for a folder, row for row for an array."
    )
    factor_sizes: tuple[PositiveInt, ...] = Field(
        (), description="Labels a file whose rows run over a full grid, the last factor fastest."
    )
    factor_names: Names | None = Field(
        None, alias="factors", description="The columns that are factors. Default: all labels."
    )
    ignore: Names = Field((), description="Columns of a table that are no part of the observation.")
    unordered: Names = Field((), description="Factors whose numbers only name classes.")

    @field_validator("size")
    @classmethod
    def _one_spelling(cls, size: object) -> object:
        return size[0] if isinstance(size, tuple) and size[0] == size[1] else size

    @field_validator("pixel_range")
    @classmethod
    def _rising(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and ends[0] >= ends[1]:
            raise ValueError("expected [low, high]")
        return ends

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
        identity, about = super().identity(), self._description
        settings = identity["settings"]
        for key in ("path", "unordered", "ignore", "factor_names", "labels"):
            settings.pop(key, None)  # what they change of the data is in the rest
        if about.reading:
            identity["reading"] = about.reading
        if self.factor_names is not None:
            settings["factors"] = about.space.names
        # These decide what training may draw, and an array's hash does not cover its table.
        if about.training_rows or about.space.partial or (self.labels and not self._is_folder):
            identity["labels"] = about.labels
        return identity | {"content": self._content}

    def load(self) -> Dataset:
        if self._benchmark:
            return self._benchmark.load_from(self.path)
        if self._is_table:
            return open_prepared(self._converted_table(), self._description)
        key = f"file-{digest(self.identity())}"
        return load_prepared(key, self._description, lambda _: self._read_unchanged())

    def factors(self) -> Array:
        return self.load().factors if self._is_table else self._read().labels.factors

    def image_names(self) -> list[str]:
        """Of a folder: each row's path within it."""
        if not self._is_folder:
            return []
        folder = self.path.resolve()
        paths = list_images(folder, self.label_table, self.factor_names).paths
        return [path.relative_to(folder).as_posix() for path in paths]

    @property
    def _framing(self) -> Framing:
        scale = Scale(*self.pixel_range) if self.pixel_range else None
        return Framing(self.size, self.fit, self.channels, scale, self.background)

    @property
    def label_table(self) -> Path | None:
        """It may be named from within the folder, or from beside the data."""
        if self.labels is None:
            return None
        for base in (self.path, self.path.parent, Path()):
            if (base / self.labels).is_file():
                return base / self.labels
        raise InputError(f"there is no file {self.labels} in or beside {self.path}")

    def _read(self) -> Contents:
        if self.path.is_dir():
            return ImageFolder(self.path, self.factor_names, self.label_table).read(self._framing)
        return read_arrays(
            self.path, self._framing, self.factor_sizes, self.factor_names, self.label_table
        )

    def _read_unchanged(self) -> Contents:
        """What is converted must be what the ids were made from."""
        contents = self._read()

        def blocks() -> Iterator[Array]:
            yield from contents.blocks()
            self._require_unchanged(self._hash_files() == self._file_hash)

        self._require_unchanged(contents.description.labels == self._description.labels)
        self._require_unchanged(contents.description == self._description)
        return replace(contents, blocks=blocks)

    def _require_unchanged(self, unchanged: bool) -> None:
        if not unchanged:
            raise InputError(f"{self.path} has changed since the spec was read; run it again")

    def _hash_files(self) -> str:
        if self.path.is_dir():
            return ImageFolder(self.path, self.factor_names, self.label_table).checksum()
        return checksum(self.path)

    def _converted_table(self) -> Path:
        columns = self.factor_names or (), self.ignore

        def convert(folder: Path) -> None:
            table_files.convert_table(self.path, *columns, folder)
            self._require_unchanged(self._hash_files() == self._file_hash)

        return open_verified(f"table-{digest([self._file_hash, columns])}", convert, Path)

    # These travel with the object, so a worker that has the data prepared never opens the file.

    @cached_property
    def _is_folder(self) -> bool:
        return self.path.is_dir()

    @cached_property
    def _is_table(self) -> bool:
        return self.path.suffix.lower() in table_files.SUFFIXES and not self._is_folder

    @cached_property
    def _description(self) -> Description:
        about = (
            read_description(self._converted_table())
            if self._is_table
            else self._read().description
        )
        if not about.is_image and self._framing != Framing():
            raise InputError(
                f"{self.path} holds vectors; `size`, `fit`, `channels`, `pixel_range` and `background` are for images"
            )
        if self.labels and self._is_table:
            raise InputError(f"{self.path} is a table itself; `factors` names its labels")
        if self.ignore and not self._is_table:
            raise InputError(f"`ignore` is for the columns of a table, and {self.path} is none")
        nominal = [choose("factor", name, about.space.names) for name in self.unordered]
        if real := [name for name in nominal if name in about.space.real]:
            raise InputError(f"{real[0]} has too many values to be unordered classes")
        return replace(about, space=replace(about.space, nominal=(*about.space.nominal, *nominal)))

    @cached_property
    def _file_hash(self) -> str:
        return self._hash_files()

    @cached_property
    def _content(self) -> str:
        if self._is_table:
            return (self._converted_table() / table_files.CONTENT).read_text()
        return self._file_hash

    @cached_property
    def _benchmark(self) -> Benchmark | None:
        for benchmark in BENCHMARKS.values():
            same_form = benchmark.official == self._description
            as_published = not (self.pixel_range or self.labels)
            if same_form and as_published and benchmark().is_official(self.path):
                return benchmark()
        return None
