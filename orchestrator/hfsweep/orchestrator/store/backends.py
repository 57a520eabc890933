"""A folder or a bucket whose files appear whole and are never changed in place."""

import os
import shutil
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.store.partials import PARTIAL, partial_of

READ_ATTEMPTS = 5


class Files(ABC):
    @abstractmethod
    def read(self, path: str) -> bytes: ...

    @abstractmethod
    def write(self, path: str, content: bytes) -> None: ...

    @abstractmethod
    def remove(self, path: str) -> None:
        """It is no error if the file is gone already."""

    @abstractmethod
    def remove_folder(self, folder: str) -> None: ...

    def move_folder(self, folder: str, target: str) -> None:
        """It can be repeated after a kill."""
        for name in self.sizes(folder):
            self.write(f"{target}/{name}", self.read(f"{folder}/{name}"))
        self.remove_folder(folder)

    @abstractmethod
    def sizes(self, folder: str) -> dict[str, int]:
        """The bytes of every file below a folder, by its path from there."""

    @abstractmethod
    def list(self, folder: str) -> set[str]:
        """The names in a folder, which need not exist."""

    @abstractmethod
    def list_each(self, folder: str, wanted: set[str]) -> dict[str, set[str]]:
        """The names in each of the wanted subfolders that exists."""


class LocalFiles(Files):
    def __init__(self, root: str) -> None:
        self._root = root

    def read(self, path: str) -> bytes:
        with open(f"{self._root}/{path}", "rb", buffering=0) as file:
            return file.read()

    def write(self, path: str, content: bytes) -> None:
        with partial_of(Path(self._root, path)) as partial, partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def remove(self, path: str) -> None:
        Path(self._root, path).unlink(missing_ok=True)

    def remove_folder(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(Path(self._root, folder))

    def move_folder(self, folder: str, target: str) -> None:
        Path(self._root, folder).rename(Path(self._root, target))

    def sizes(self, folder: str) -> dict[str, int]:
        top, found = Path(self._root, folder), {}
        for path in top.rglob("*"):
            with suppress(FileNotFoundError):  # a running sweep has just replaced it
                if path.is_file():
                    found[path.relative_to(top).as_posix()] = path.stat().st_size
        return found

    def list(self, folder: str) -> set[str]:
        try:
            names = os.listdir(f"{self._root}/{folder}")
        except FileNotFoundError:
            return set()
        return {name for name in names if not PARTIAL.fullmatch(name)}

    def list_each(self, folder: str, wanted: set[str]) -> dict[str, set[str]]:
        return {name: self.list(f"{folder}/{name}") for name in self.list(folder) & wanted}


class BucketFiles(Files):
    def __init__(self, uri: str) -> None:
        from pyarrow import fs  # slow to import

        if "@" in urlsplit(uri).netloc:  # the address is printed and logged
            raise InputError(
                "HFSWEEP_STORE must not hold credentials, because it is shown in logs. Put them "
                "in the AWS_* variables instead."
            )
        try:
            self._system, self._root = fs.FileSystem.from_uri(uri)
        except (ValueError, OSError) as error:
            raise InputError(
                f"cannot open the store {uri}: {error}. HFSWEEP_STORE must be a folder or an "
                "s3:// address."
            ) from None
        self._select = fs.FileSelector

    def read(self, path: str) -> bytes:
        """A bucket gives a file's size first and its bytes later; between the two it can be
        replaced or removed. That is reported as any other error, or cuts the bytes to the old size."""
        for _ in range(READ_ATTEMPTS - 1):
            try:
                return self._read(path)
            except FileNotFoundError:
                raise
            except OSError:
                continue
        return self._read(path)

    def _read(self, path: str) -> bytes:
        whole = f"{self._root}/{path}"
        while True:
            with self._system.open_input_stream(whole, compression=None) as file:
                content = bytes(file.read())
            if self._system.get_file_info(whole).size == len(content):
                return content

    def write(self, path: str, content: bytes) -> None:
        with self._system.open_output_stream(f"{self._root}/{path}", compression=None) as file:
            file.write(content)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._system.delete_file(f"{self._root}/{path}")

    def remove_folder(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            self._system.delete_dir(f"{self._root}/{folder}")

    def sizes(self, folder: str) -> dict[str, int]:
        top = f"{self._root}/{folder}"
        infos = self._system.get_file_info(self._select(top, allow_not_found=True, recursive=True))
        return {info.path[len(top) + 1 :]: info.size for info in infos if info.is_file}

    def list(self, folder: str) -> set[str]:
        selector = self._select(f"{self._root}/{folder}", allow_not_found=True)
        return {info.base_name for info in self._system.get_file_info(selector)}

    def list_each(self, folder: str, wanted: set[str]) -> dict[str, set[str]]:
        selector = self._select(f"{self._root}/{folder}", allow_not_found=True, recursive=True)
        found: dict[str, set[str]] = {}
        for info in self._system.get_file_info(selector):
            if info.is_file and (parent := info.path.split("/")[-2]) in wanted:
                found.setdefault(parent, set()).add(info.base_name)
        return found
