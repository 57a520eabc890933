"""A worker's way to the store, over a link that can fail.

A worker that was cut off does not know that its task has gone to another. So each attempt at a task
has a permit, an empty file that the driver removes, and no file is changed without a look at it.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.store.backends import Files

T = TypeVar("T")
UNREACHABLE = "NETWORK_CONNECTION"  # in the S3 client's errors


@dataclass(frozen=True)
class Permit:
    folder: str
    name: str
    patience: float  # seconds to wait for a store that cannot be reached


class PermittedFiles(Files):
    def __init__(self, connect: Callable[[], Files], permit: Permit) -> None:
        self._connected, self._permit = cache(connect), permit

    def _patiently(self, act: Callable[[Files], T]) -> T:
        deadline = time.monotonic() + self._permit.patience
        while True:
            try:
                return act(self._connected())
            except (OSError, InputError) as error:
                if UNREACHABLE not in str(error) or time.monotonic() > deadline:
                    raise
            time.sleep(1)

    def _change(self, act: Callable[[Files], None]) -> None:
        def if_permitted(files: Files) -> None:
            if self._permit.name not in files.list(self._permit.folder):
                raise PermissionError("this worker's task has been given to another")
            act(files)

        self._patiently(if_permitted)

    def write(self, path: str, content: bytes) -> None:
        self._change(lambda files: files.write(path, content))

    def remove(self, path: str) -> None:
        self._change(lambda files: files.remove(path))

    def remove_folder(self, folder: str) -> None:
        self._change(lambda files: files.remove_folder(folder))

    def read(self, path: str) -> bytes:
        return self._patiently(lambda files: files.read(path))

    def sizes(self, folder: str) -> dict[str, int]:
        return self._patiently(lambda files: files.sizes(folder))

    def list(self, folder: str) -> set[str]:
        return self._patiently(lambda files: files.list(folder))

    def list_each(self, folder: str, wanted: set[str]) -> dict[str, set[str]]:
        return self._patiently(lambda files: files.list_each(folder, wanted))
