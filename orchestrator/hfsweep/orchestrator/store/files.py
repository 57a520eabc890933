"""A folder or a bucket whose files appear whole and are never changed in place."""

import os
import uuid
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from hfsweep.datasets import InputError


class Files(ABC):
    @abstractmethod
    def read(self, path: str) -> bytes: ...

    @abstractmethod
    def write(self, path: str, content: bytes) -> None: ...

    @abstractmethod
    def remove(self, path: str) -> None:
        """It is no error if the file is gone already."""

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
        with open(f"{self._root}/{path}", "rb") as file:
            return file.read()

    def write(self, path: str, content: bytes) -> None:
        target = Path(self._root, path)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f"partial-{uuid.uuid4().hex}")
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def remove(self, path: str) -> None:
        Path(self._root, path).unlink(missing_ok=True)

    def list(self, folder: str) -> set[str]:
        try:
            return set(os.listdir(f"{self._root}/{folder}"))
        except FileNotFoundError:
            return set()

    def list_each(self, folder: str, wanted: set[str]) -> dict[str, set[str]]:
        return {name: self.list(f"{folder}/{name}") for name in self.list(folder) & wanted}


class BucketFiles(Files):
    def __init__(self, uri: str) -> None:
        from pyarrow import fs

        if "@" in urlsplit(uri).netloc:  # the address is printed and logged
            raise InputError("HFSWEEP_STORE must not hold credentials; set the AWS_* variables")
        try:
            self._system, self._root = fs.FileSystem.from_uri(uri)
        except (ValueError, OSError) as error:
            raise InputError(f"cannot open the store {uri}: {error}") from None
        self._select = fs.FileSelector

    def read(self, path: str) -> bytes:
        with self._system.open_input_stream(f"{self._root}/{path}", compression=None) as file:
            return bytes(file.read())

    def write(self, path: str, content: bytes) -> None:
        with self._system.open_output_stream(f"{self._root}/{path}", compression=None) as file:
            file.write(content)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._system.delete_file(f"{self._root}/{path}")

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


class Unwritable(Files):
    """For the workers of a team but its leader, who writes for them all."""

    def __init__(self, files: Files) -> None:
        self._files = files

    def read(self, path: str) -> bytes:
        return self._files.read(path)

    def write(self, path: str, content: bytes) -> None:
        pass

    def remove(self, path: str) -> None:
        pass

    def list(self, folder: str) -> set[str]:
        return self._files.list(folder)

    def list_each(self, folder: str, wanted: set[str]) -> dict[str, set[str]]:
        return self._files.list_each(folder, wanted)
