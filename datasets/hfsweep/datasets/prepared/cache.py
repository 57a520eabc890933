"""The folder of prepared data, which all processes on a machine share."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from hfsweep.core.errors import InputError


def data_home() -> Path:
    chosen = os.environ.get("HFSWEEP_DATA")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("hfsweep")


def prepared_folder(key: str) -> Path:
    return data_home() / "prepared-v1" / key


def prepare_once(key: str, write: Callable[[Path], None]) -> Path:
    """The folder that `write` fills. It appears whole or not at all, and one process fills it."""
    folder = prepared_folder(key)
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)  # left by a killed process
            partial.mkdir()
            try:
                write(partial)
                for file in partial.iterdir():
                    with file.open("rb") as written:
                        os.fsync(written.fileno())
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder


def require_space(size: int, what: object, now: bool = True) -> None:
    """Without `now`, only what the disk could never hold is refused: the data may be there already."""
    disk = shutil.disk_usage(next(p for p in (data_home(), *data_home().parents) if p.exists()))
    if size > (disk.free if now else disk.total):
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB, but the disk of {data_home()} has "
            f"{disk.free / 1e9:,.1f} GB free; make room or set HFSWEEP_DATA"
        )
