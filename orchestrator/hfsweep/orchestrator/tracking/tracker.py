"""Keeps MLflow current from a thread of its own, so that a slow or absent server holds up nothing."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from hfsweep.orchestrator.report.build import Report
from hfsweep.orchestrator.spec.manifest import Manifest
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.server import (
    NOT_INSTALLED,
    has_mlflow,
    import_mlflow,
    tracking_uri,
    without_secrets,
)

if TYPE_CHECKING:
    from hfsweep.orchestrator.tracking.writer import Writer

RETRY_SECONDS, LAST_TRIES, QUIET_SECONDS = 3, 3, 15


class Tracker:
    def __init__(self, manifest: Manifest, store: Store, say: Callable[[str], None]) -> None:
        self._manifest, self._store, self._say = manifest, store, say
        self._uri = tracking_uri(store)
        self._writer: Writer | None = None
        self._due: dict[str, None] = {}  # a set that keeps its order
        self._ending = threading.Event()
        self._thread: threading.Thread | None = None

    def notify(self, trial_id: str) -> None:
        self._due[trial_id] = None

    def start(self) -> None:
        """From now on, what it is notified of is written soon."""
        if not self._thread and has_mlflow():
            import_mlflow()  # here, as two threads' imports can deadlock
            self._thread = threading.Thread(target=self._follow, daemon=True)
            self._thread.start()

    def finish(self, report: Report | None) -> bool:
        """Write all that is missing and leave no run open. False if MLflow could not be reached."""
        if not has_mlflow():
            self._say(NOT_INSTALLED)
            return False
        self._ending.set()
        if self._thread:
            self._thread.join()
            self._thread = None
        for attempt in range(LAST_TRIES):
            time.sleep(attempt)
            try:
                writer = self._opened()
                if report:
                    self._catch_up(writer)
                    writer.write_summary(report)
                    writer.write_winners(report)
                writer.experiment.close_open_runs()
                return True
            except Exception as error:
                self._writer, problem = None, without_secrets(" ".join(str(error).split()))
        self._say(
            f"MLflow is not up to date ({problem:.200}). Nothing is lost: run `hfsweep sync` later."
        )
        return False

    def close(self) -> None:
        """For a run that ends before its report."""
        if self._thread:
            self.finish(None)

    def _catch_up(self, writer: "Writer") -> None:
        """A large sweep takes minutes, and silence would look like a hang."""
        said_at, trials = time.monotonic(), self._manifest.trials
        for count, trial_id in enumerate(trials, 1):
            writer.write_trial(trial_id, live=False)
            if time.monotonic() - said_at >= QUIET_SECONDS:
                said_at = time.monotonic()
                self._say(f"Bringing MLflow up to date: {count:,}/{len(trials):,} trials.")

    def _opened(self) -> "Writer":
        import_mlflow()
        from hfsweep.orchestrator.tracking.writer import Writer  # MLflow is slow to import

        self._writer = self._writer or Writer(self._manifest, self._store, self._uri)
        return self._writer

    def _follow(self) -> None:
        while not self._ending.wait(1):
            for trial_id in self._due.copy():
                if self._ending.is_set():
                    return
                del self._due[trial_id]
                try:
                    self._opened().write_trial(trial_id, live=True)
                except Exception:
                    address = without_secrets(self._uri)
                    self._say(f"MLflow at {address} is not answering; training goes on.")
                    self._writer, self._due[trial_id] = None, None
                    self._ending.wait(RETRY_SECONDS)
                    break


def forget_sweep(name: str, store: Store) -> None:
    import_mlflow()
    from hfsweep.orchestrator.tracking.experiment import remove_experiment  # slow to import

    remove_experiment(name, store, tracking_uri(store))
