"""The plug-ins' source as it was when a spec was read: what is shipped to workers, and stored."""

import io
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from hfsweep.core.errors import InputError
from hfsweep.core.hashing import digest_of_files
from hfsweep.core.plugin_source import SourceFile

MAX_BYTES = 90 << 20  # with the packages' other files; Ray takes a job's folder of up to 100 MiB
_unpacked: dict[str, tempfile.TemporaryDirectory[str]] = {}


def is_users(reference: str) -> bool:
    """Whether a stored component's class is a user's, and so needs a snapshot to be restored."""
    return ":" in reference and not reference.startswith("hfsweep.")


def references_in(record: Mapping[str, Any]) -> Iterator[str]:
    """The classes and functions that a stored component names, and those of the ones inside it."""
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from references_in(value)
        elif key in ("type", "function") and isinstance(value, str):
            yield value


@dataclass(frozen=True)
class Snapshot:
    files: dict[str, bytes]  # by their path below the folder that they are imported from

    @classmethod
    def of(
        cls, sources: Iterable[SourceFile], loaded: Mapping[str, bytes], beside: Path
    ) -> "Snapshot":
        """With the files that they were seen to load. A package `beside` the spec comes whole."""
        own = {s.path.relative_to(s.root).as_posix(): s for s in sources if not s.installed}
        files = {**loaded, **{name: source.content for name, source in own.items()}}
        packages = {s.root / name.partition("/")[0] for name, s in own.items() if "/" in name}
        size = sum(map(len, files.values()))
        for package in packages:
            for path in package.rglob("*" if package.parent == beside else "*.py"):
                name = path.relative_to(package.parent).as_posix()
                wanted = path.is_file() and name not in files and "__pycache__" not in path.parts
                if wanted and (size := size + path.stat().st_size) < MAX_BYTES:
                    files[name] = path.read_bytes()
        return cls(dict(sorted(files.items())))

    @classmethod
    def from_zip(cls, content: bytes) -> "Snapshot":
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
                    raise InputError(
                        f"the stored plug-ins name a file outside their folder: {name}"
                    )
            return cls({name: archive.read(name) for name in archive.namelist()})

    @cached_property
    def id(self) -> str:
        return digest_of_files(self.files)

    def to_zip(self) -> bytes:
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, data in self.files.items():
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        return content.getvalue()

    def write_to(self, folder: Path) -> None:
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    def folder(self) -> str:
        """A copy that lasts as long as this process."""
        if self.id not in _unpacked:
            _unpacked[self.id] = tempfile.TemporaryDirectory(prefix="hfsweep-plugins-")
            self.write_to(Path(_unpacked[self.id].name))
        return _unpacked[self.id].name

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Inside, its modules are imported from this snapshot, whatever their files hold by now."""
        if not self.files:
            yield
            return
        tops = {name.partition("/")[0].removesuffix(".py") for name in self.files}

        def take_out() -> dict[str, object]:
            names = [name for name in list(sys.modules) if name.partition(".")[0] in tops]
            return {name: sys.modules.pop(name) for name in names}

        outside = take_out()
        sys.path.insert(0, self.folder())
        try:
            yield
        finally:
            sys.path.remove(self.folder())
            take_out()
            sys.modules.update(outside)  # type: ignore[arg-type]
