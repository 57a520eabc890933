"""One folder of the store, and what happens when a file in it is damaged."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from zipfile import BadZipFile
from zlib import error as ZlibError

from safetensors import SafetensorError

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.store.backends import Files

T = TypeVar("T")
UNREADABLE = ValueError, KeyError, TypeError, EOFError, BadZipFile, ZlibError, SafetensorError


class Damaged(InputError):
    """A file in the store is cut short or garbled."""


@dataclass(frozen=True)
class Folder:
    files: Files
    path: str
    damaged: set[str]  # the paths that this process has found damaged
    writable: bool = True

    def below(self, name: str) -> "Folder":
        return replace(self, path=f"{self.path}/{name}")

    def names(self) -> set[str]:
        return self.files.list(self.path)

    def sizes(self) -> dict[str, int]:
        return self.files.sizes(self.path)

    def read(self, name: str) -> bytes:
        return self.files.read(f"{self.path}/{name}")

    def parse(self, name: str, parser: Callable[[bytes], T]) -> T:
        content = self.read(name)
        try:
            return parser(content)
        except UNREADABLE:
            self.damaged.add(path := f"{self.path}/{name}")
            raise Damaged(
                f"{path} in the store is damaged. Run the sweep again with `hfsweep run` to "
                "replace it."
            ) from None

    def read_json(self, name: str, keys: Iterable[str] = ()) -> dict[str, Any]:
        def parser(content: bytes) -> dict[str, Any]:
            found = dict(json.loads(content))
            return found | {key: found[key] for key in keys}

        return self.parse(name, parser)

    def write(self, name: str, content: bytes) -> None:
        if self.writable:
            self.files.write(f"{self.path}/{name}", content)

    def write_json(self, name: str, value: object) -> None:
        self.write(name, json.dumps(value).encode())

    def remove(self, *names: str) -> None:
        for name in names if self.writable else ():
            self.files.remove(f"{self.path}/{name}")

    def remove_all(self) -> None:
        self.files.remove_folder(self.path)
