"""Checksums, remembered for much data until a file changes; and prepared folders that carry theirs."""

import hashlib
import json
import logging
import math
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
from filelock import FileLock

from hfsweep.core.hashing import digest
from hfsweep.datasets.prepared.cache import prepare_once, prepared_folder

log = logging.getLogger(__name__)
T = TypeVar("T")
REMEMBER_FROM_BYTES = 64 << 20
CHECKSUMS = "checksums.json"
UNREADABLE = ValueError, KeyError, TypeError, EOFError, FileNotFoundError


def checksum(path: Path, algorithm: str = "sha256") -> str:
    return _remembered([path], algorithm, lambda: _hash(path, algorithm))


def checksum_of_all(paths: Sequence[Path]) -> str:
    return _remembered(paths, "all", lambda: digest([_hash(path, "sha256") for path in paths], 64))


def _hash(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return f"{algorithm}:{hashlib.file_digest(file, algorithm).hexdigest()}"


def _remembered(paths: Sequence[Path], kind: str, compute: Callable[[], str]) -> str:
    def write(folder: Path) -> None:
        (folder / kind).write_text(compute())

    stats = [path.stat() for path in paths]
    if sum(stat.st_size for stat in stats) < REMEMBER_FROM_BYTES:
        return compute()
    key = digest(
        [kind, [(s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats]]
    )
    return (prepare_once(f"checksums/{key}", write) / kind).read_text()


def seal(folder: Path) -> dict[str, str]:
    """Write down its files' checksums."""
    sums = {file.name: checksum(file) for file in folder.iterdir()}
    (folder / CHECKSUMS).write_text(json.dumps(sums))
    return sums


def open_verified(key: str, write: Callable[[Path], None], open_folder: Callable[[Path], T]) -> T:
    """Open the prepared folder, after preparing it if it is absent or damaged."""

    def write_with_checksums(folder: Path) -> None:
        write(folder)
        seal(folder)

    folder = prepare_once(key, write_with_checksums)
    if is_whole(folder):
        with suppress(*UNREADABLE):
            return open_folder(folder)
    log.warning("The converted data in %s is damaged, so it is converted again.", folder)
    discard(folder)
    return open_folder(prepare_once(key, write_with_checksums))


def is_whole(folder: Path) -> bool:
    try:
        if (folder / CHECKSUMS).exists():
            sums = json.loads((folder / CHECKSUMS).read_bytes())
            return all(checksum(folder / name) == expected for name, expected in dict(sums).items())
        for file in folder.glob("*.npy"):  # the first release kept no checksums
            np.load(file, mmap_mode="r")
        for file in folder.glob("images.u8"):
            about = json.loads((folder / "description.json").read_bytes())
            return bool(file.stat().st_size == about["rows"] * math.prod(about["image_shape"]))
    except UNREADABLE:
        return False
    return True


def damaged_data() -> list[Path]:
    folders = [path for path in prepared_folder("").glob("*") if path.is_dir() and not path.suffix]
    return [folder for folder in sorted(folders) if not is_whole(folder)]


def discard(folder: Path) -> None:
    """At once, so that no process sees half of it."""
    with FileLock(f"{folder}.lock"):
        shutil.rmtree(partial := f"{folder}.partial", ignore_errors=True)
        with suppress(FileNotFoundError):
            shutil.rmtree(folder.rename(partial))
