"""A dataset given by its path. It counts by its content, wherever it lies."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pydantic import Field

from hfsweep.core.errors import InputError, prefixed
from hfsweep.core.hashing import digest
from hfsweep.core.types import Array
from hfsweep.datasets.formats.images import files_below
from hfsweep.datasets.meaning.doubts import with_doubts
from hfsweep.datasets.meaning.inspection import inspected
from hfsweep.datasets.meaning.names import PATHS, RowNames
from hfsweep.datasets.meaning.observations import Meaning, interpret
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.prepared import converted
from hfsweep.datasets.prepared.cache import prepare_once
from hfsweep.datasets.prepared.checksums import checksum, checksum_of_all
from hfsweep.datasets.prepared.inputs import as_observations
from hfsweep.datasets.sampling.likeness import has_near_repeats
from hfsweep.datasets.sampling.view import with_gaps
from hfsweep.datasets.source import Dataset, Description, Fingerprint, Shape, Source
from hfsweep.datasets.sources.benchmarks import Benchmark, official_benchmark


class DataFile(Source, Reading):
    """Your own images or vectors: a folder of images, a table, or a file of arrays."""

    name = "file"
    path: Path = Field(description="The file or folder.")

    __hash__ = Reading.__hash__

    @classmethod
    def reference(cls) -> str:
        return f"{cls.__module__}:{cls.__qualname__}"

    def label(self) -> str:
        return self._benchmark.name if self._benchmark else self.path.name

    def describe(self) -> Description:
        return self._benchmark.describe() if self._benchmark else self._summary.description

    @cached_property
    def fingerprint(self) -> Fingerprint | None:
        return None if self._benchmark else self._summary.fingerprint

    def declared(self) -> dict[str, Any]:
        """No setting counts, but only what the conversion made of them."""
        return self._benchmark.declared() if self._benchmark else {"kind": self.name}

    def load(self) -> Dataset:
        if self._benchmark:
            return self._benchmark.load_from(self.path)
        self._require_unchanged(self._converted().fingerprint == self._summary.fingerprint)
        return converted.open_converted(self._key, self._summary)

    def factors(self) -> Array:
        return super().factors() if self._benchmark else self.load().factors

    def row_names(self) -> RowNames:
        return {} if self._benchmark else converted.converted_row_names(self._key)

    def has_paper_defaults(self) -> bool:
        return bool(self.describe().family)

    def original_shape(self) -> Shape:
        shape = self.describe().shape
        return shape if self._benchmark or self.size not in (None, "keep") else (0, 0, shape[2])

    def originals(self, rows: Array) -> Iterator[Array]:
        """Unless the spec gives a `size`, they are read from the files again, and not resized."""
        if (shape := self.original_shape())[0]:
            yield from super().originals(rows)
            return
        about, start = self.describe(), 0
        is_wanted = np.isin(np.arange(about.rows), rows)
        with TemporaryDirectory() as scratch, self._interpreted(Path(scratch)) as meaning:
            for block in meaning.observations.blocks():
                wanted = is_wanted[start : (start := start + len(block))]
                block = block if wanted.all() else block[wanted]
                yield from as_observations(block, shape, about.intake, is_new=False)

    def originals_id(self) -> str:
        def write(folder: Path) -> None:
            if self.path.is_dir():  # hashing the files is far quicker than decoding them
                content = checksum_of_all([self.path / name for name in self.row_names()[PATHS]])
            else:
                total = hashlib.sha256()
                for image in self.originals(np.arange(self.describe().rows)):
                    total.update(repr(image.shape).encode() + image.tobytes())
                content = total.hexdigest()
            (folder / "id").write_text(content)

        if self.original_shape()[0]:
            return super().originals_id()
        content = (prepare_once(f"checksums/originals-{self._key}", write) / "id").read_text()
        return digest([super().originals_id(), content], 32)

    @property
    def label_table(self) -> Path | None:
        """It may be named from within the folder, or from beside the data."""
        if self.labels is None:
            return None
        for base in (self.path, self.path.parent, Path()):
            if (base / self.labels).is_file():
                return base / self.labels
        raise InputError(
            f"there is no file {self.labels} in or beside {self.path}; check the path in `labels`"
        )

    def _converted(self) -> converted.Summary:
        return converted.convert_once(self._key, self, self._interpreted, self._inspected)

    def _inspected(self, data: Dataset) -> Description:
        """Its notes are kept with the conversion, which outlasts a move to another folder."""
        about = with_doubts(replace(with_gaps(data), description=inspected(data)), self)
        folder = f"{self.path.absolute().parent}{os.sep}"
        notes = tuple(note.replace(folder, "") if len(folder) > 2 else note for note in about.notes)
        return replace(about, notes=notes, near_repeats=has_near_repeats(data))

    @contextmanager
    def _interpreted(self, scratch: Path) -> Iterator[Meaning]:
        """What is converted must be what the key was made from."""
        before = self._stamps()
        self._require_unchanged(before == self._stamps_when_read or self._read_key() == self._key)
        reading = self.model_copy(update={"labels": self.label_table})
        with prefixed(self.path), interpret(self.path, reading, scratch) as meaning:
            yield meaning
        self._require_unchanged(self._stamps() == before)

    def _require_unchanged(self, unchanged: bool) -> None:
        if not unchanged:
            raise InputError(f"{self.path} has changed since the spec was read; run it again")

    def _files(self) -> list[Path]:
        if not self.path.exists():
            raise InputError(f"{self.path}: no such file; check the path")
        own = files_below(self.path) if self.path.is_dir() else [self.path]
        return [*filter(Path.exists, own), *filter(None, [self.label_table])]

    def _stamps(self) -> str:
        stats = map(Path.stat, self._files())
        return digest([(each.st_ino, each.st_size, each.st_ctime_ns) for each in stats])

    def _read_key(self) -> str:
        """Of all that a conversion reads. Its notes name the files, so their names count too."""
        files = self._files()
        content = checksum_of_all(files) if self.path.is_dir() else list(map(checksum, files))
        names = [str(file).removeprefix(str(self.path.parent)) for file in files]
        settings = self.model_dump(mode="json", exclude={"path", "labels"})
        return f"labels-{digest([converted.reader_version(), settings, names, content], 32)}"

    # These travel with the object, so a worker that has the data converted never opens the file.

    @cached_property
    def _stamps_when_read(self) -> str:
        return self._stamps()

    @cached_property
    def _key(self) -> str:
        _ = self._stamps_when_read
        return self._read_key()

    @cached_property
    def _summary(self) -> converted.Summary:
        return self._converted()

    @cached_property
    def _benchmark(self) -> Benchmark | None:
        changes = {*self.given(*Reading.model_fields)}
        if self.size in (64, "keep"):
            changes.discard("size")
        return None if changes or not self.path.is_file() else official_benchmark(self.path)
