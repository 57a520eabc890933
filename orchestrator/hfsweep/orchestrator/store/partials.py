"""Files that appear whole: each is written under a temporary name, which tells who is writing it."""

import os
import re
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from hfsweep.core.hashing import digest

PARTIAL = re.compile(r"partial-[0-9a-f]{32}(?:-(?P<machine>[0-9a-f]{8})-(?P<pid>\d+)(?:\.\w+)?)?")
ABANDONED_SECONDS = 3600  # without a write, where the writer's process cannot be seen


def machine() -> str:
    """Containers can share a host name, but not their first process."""
    return f"{socket.gethostname()} {os.stat('/proc/self/ns/pid').st_ino if psutil.LINUX else ''}"


@contextmanager
def partial_of(target: Path, suffix: str = "") -> Iterator[Path]:
    """A path to write to. Its file becomes `target` if the block ends without an error."""
    target.parent.mkdir(parents=True, exist_ok=True)
    writer = f"{digest(machine(), 8)}-{os.getpid()}"
    partial = target.with_name(f"partial-{uuid.uuid4().hex}-{writer}{suffix}")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove_abandoned(folder: Path, recursive: bool = False) -> None:
    """The partial files that killed processes have left."""
    for path in (folder.rglob if recursive else folder.glob)("partial-*"):
        if found := PARTIAL.fullmatch(path.name):
            is_local = found["machine"] == digest(machine(), 8)
            is_dead = is_local and not psutil.pid_exists(int(found["pid"]))
            with suppress(OSError):  # it is finished by now, or another user's
                if is_dead or time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                    path.unlink()
