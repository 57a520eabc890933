"""Checksums of large files, remembered until the file changes."""

import hashlib
from pathlib import Path

from hfsweep.datasets.cache import prepare_once
from hfsweep.datasets.component import digest

REMEMBER_FROM_BYTES = 64 << 20


def checksum(path: Path, algorithm: str = "sha256") -> str:
    def compute() -> str:
        with path.open("rb") as file:
            return f"{algorithm}:{hashlib.file_digest(file, algorithm).hexdigest()}"

    def write(folder: Path) -> None:
        (folder / algorithm).write_text(compute())

    stat = path.stat()
    if stat.st_size < REMEMBER_FROM_BYTES:
        return compute()
    key = digest([algorithm, str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    return (prepare_once(f"checksums/{key}", write) / algorithm).read_text()
