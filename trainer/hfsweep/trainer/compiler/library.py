"""C++ source as a loaded library, through a cache that only this user can write to."""

import ctypes
import os
import platform
import shlex
import subprocess
from functools import cache
from pathlib import Path

from filelock import FileLock

from hfsweep.core.hashing import digest
from hfsweep.datasets.prepared.cache import data_home

FLAGS = [
    *("-std=c++17", "-O2", "-ftree-vectorize", "-fopenmp-simd", "-march=native", "-fPIC"),
    *("-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast", "-fno-strict-aliasing"),
    "--param=vect-max-peeling-for-alignment=0",  # or rounding would depend on a member's address
    *(["-mprefer-vector-width=512"] if platform.machine() == "x86_64" else []),
]


class CannotCompile(Exception):
    """The message says what this machine lacks."""


def private_folder() -> Path:
    """What lies here is run, and HFSWEEP_DATA may be shared with other users."""
    folder = data_home() / f"compiled-{os.getuid()}"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise CannotCompile(f"{folder} cannot be made: {error.strerror}") from error
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode & 0o022:
        raise CannotCompile(f"other users can write to {folder}")
    return folder


class Library:
    def __init__(self, source: str) -> None:
        self._source, self._compiler = source, os.environ.get("CXX") or "c++"
        key = digest([source, FLAGS, _target(self._compiler)], 32)
        self._file = private_folder() / f"{key}.so"

    @property
    def is_cached(self) -> bool:
        return self._file.exists()

    def load(self) -> ctypes.CDLL:
        partial = self._file.with_suffix(".partial")
        try:
            with FileLock(self._file.with_suffix(".lock")):
                if not self.is_cached:
                    _compile(self._compiler, self._source, "-shared", "-o", str(partial))
                    with partial.open("rb") as written:
                        os.fsync(written.fileno())
                    partial.rename(self._file)
            return ctypes.CDLL(str(self._file))
        except OSError as error:
            raise CannotCompile(f"{self._file} cannot be made or loaded: {error}") from error


@cache
def _target(compiler: str) -> list[str]:
    """The compiler's macros name its version and this processor's instructions."""
    return sorted(_compile(compiler, "", "-dM", "-E").splitlines())


def _compile(compiler: str, source: str, *options: str) -> str:
    command = [*shlex.split(compiler), *FLAGS, *options, "-x", "c++", "-"]
    try:
        # In a session of its own, so that Ctrl-C does not look like a compiler that fails.
        done = subprocess.run(
            command, input=source, capture_output=True, text=True, start_new_session=True
        )
    except OSError as error:
        raise CannotCompile("there is no C++ compiler; install g++, or name one in CXX") from error
    if done.returncode:
        first = next((line for line in done.stderr.splitlines() if "error" in line), "")
        raise CannotCompile(f"the C++ compiler {compiler} failed. {first}".strip())
    return done.stdout
