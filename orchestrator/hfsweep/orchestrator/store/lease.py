"""One holder at a time: of a sweep, or of the right to remove trials.

Each contender writes its own file and then looks for others, so two can never both see none. That
needs no locks, which S3 and some shared file systems lack. A lease lapses unless it is renewed.
"""

import os
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from hfsweep.orchestrator.store.folder import Damaged, Folder
from hfsweep.orchestrator.store.partials import machine

RENEW_SECONDS, LAPSE_SECONDS = 5, 45


def holders(folder: Folder) -> dict[str, str]:
    """The live leases: file name -> who holds it."""
    live = {}
    for name in folder.names():
        if name.startswith("lease-"):
            with suppress(FileNotFoundError, Damaged):
                lease = folder.read_json(name, ["machine", "pid", "expires"])
                gone = lease["machine"] == machine() and not psutil.pid_exists(lease["pid"])
                if lease["expires"] > time.time() and not gone:
                    live[name] = f"process {lease['pid']} on {lease['machine'].split()[0]}"
    return live


class Lease:
    def __init__(self, folder: Folder) -> None:
        self.folder, self.name = folder, f"lease-{uuid.uuid4().hex}.json"
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep, daemon=True)

    def acquire(self, waiting: Callable[[str], None]) -> None:
        """Calls `waiting` with the holder about once a second, until the lease is ours."""
        while True:
            if not (others := holders(self.folder)):
                self._renew()
                others = holders(self.folder)
                if others.keys() == {self.name}:
                    break
                self.folder.remove(self.name)
            waiting(next(iter(others.values()), "another driver"))
            time.sleep(random.SystemRandom().uniform(0.5, 1.5))
        lapsed = {name for name in self.folder.names() if name.startswith("lease-")} - {self.name}
        self.folder.remove(*lapsed)
        self._renewer.start()

    @contextmanager
    def held(self, waiting: Callable[[str], None]) -> Iterator[None]:
        self.acquire(waiting)
        try:
            yield
        finally:
            self.release()

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        self.folder.remove(self.name)

    def _renew(self) -> None:
        lease = {"machine": machine(), "pid": os.getpid(), "expires": time.time() + LAPSE_SECONDS}
        self.folder.write_json(self.name, lease)

    def _keep(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with suppress(OSError):  # losing the lease can only waste work; try again
                self._renew()
