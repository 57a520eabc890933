"""Checksums, remembered for much data until a file changes."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

from hfsweep.datasets.cache import prepare_once
from hfsweep.datasets.component import digest

REMEMBER_FROM_BYTES = 64 << 20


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
