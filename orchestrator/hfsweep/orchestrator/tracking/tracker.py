"""Keeps MLflow current from a thread of its own, so that a slow or absent server holds up nothing."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from hfsweep.orchestrator.report.build import Report
from hfsweep.orchestrator.store.choices import Sweep
from hfsweep.orchestrator.store.status import Status
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.trials import Curves
from hfsweep.orchestrator.tracking.live import Live
from hfsweep.orchestrator.tracking.removal import remove_runs
from hfsweep.orchestrator.tracking.server import (
    NOT_INSTALLED,
    has_mlflow,
    import_mlflow,
    owner_of,
    tracking_uri,
    without_secrets,
)

if TYPE_CHECKING:
    from hfsweep.orchestrator.tracking.writer import Writer

IDLE_SECONDS, RETRY_SECONDS, LAST_TRIES, QUIET_SECONDS = 1, 3, 3, 15


class Tracker:
    def __init__(self, sweep: Sweep, store: Store, say: Callable[[str], None]) -> None:
        self._sweep, self._store, self._say = sweep, store, say
        self._uri = tracking_uri(store)
        self._writer: Writer | None = None
        self._due: dict[str, None] = {}  # a set that keeps its order
        self._batch: list[str] = []  # of those, the next to be written, from the end
        self._live = Live(store)
        self._ending = threading.Event()
        self._thread: threading.Thread | None = None

    def notify(self, trial_id: str) -> None:
        self._due[trial_id] = None

    def follow(self, sweep: Sweep) -> None:
        """From now on, as a search or a round has added trials. It waits for nothing."""
        self._sweep = sweep

    def show(self, status: Status) -> None:
        self._live.status = status

    def show_curves(self, curves: dict[str, Curves]) -> None:
        self._live.curves.update(curves)

    def start(self) -> None:
        """From now on, what it is notified of is written soon."""
        if not self._thread and has_mlflow():
            import_mlflow()  # here, as two threads' imports can deadlock
            self._thread = threading.Thread(target=self._keep_writing, daemon=True)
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
                if stale := writer.retire_unused():
                    self._say(
                        f"{stale:,} runs are stale, so they and their models went to MLflow's "
                        "deleted ones. The runs come back if the spec is changed back."
                    )
                if report:
                    self._catch_up(writer)
                    status, links = self._last_status(), writer.links(report.winners)
                    writer.summary.write_report(status, report, links)
                    writer.write_winners(report)
                else:
                    self._live.write_stopped(writer)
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

    def _last_status(self) -> Status:
        status = self._live.status
        return status.at_rest() if status else self._store.counted(self._sweep)

    def _catch_up(self, writer: "Writer") -> None:
        """A large sweep takes minutes, and silence would look like a hang."""
        said_at, trials = time.monotonic(), self._sweep.trials
        for count, trial_id in enumerate(trials, 1):
            writer.write_trial(trial_id, live=False)
            if time.monotonic() - said_at >= QUIET_SECONDS:
                said_at = time.monotonic()
                self._say(f"Bringing MLflow up to date: {count:,}/{len(trials):,} trials.")

    def _opened(self) -> "Writer":
        import_mlflow()
        from hfsweep.orchestrator.tracking.writer import Writer  # MLflow is slow to import

        self._writer = self._writer or Writer(self._sweep, self._store, self._uri)
        self._writer.sweep = self._sweep
        return self._writer

    def _keep_writing(self) -> None:
        pause = 0.0
        while not self._ending.wait(pause):
            try:
                pause = 0 if self._write_next() else IDLE_SECONDS
            except Exception:
                address = without_secrets(self._uri)
                self._say(
                    f"MLflow at {address} is not answering, but training goes on and the "
                    "store keeps every result."
                )
                self._writer, pause = None, RETRY_SECONDS

    def _write_next(self) -> bool:
        """False if nothing is due. What is live goes first, so that no backlog delays it."""
        writer = self._opened()
        if self._live.write_next(writer):
            return True
        self._batch = self._batch or [*self._due.copy()][::-1]
        if not self._batch:
            return False
        trial_id = self._batch.pop()
        del self._due[trial_id]
        try:
            if trial_id in self._sweep.trials:  # only a search's finalists get runs
                self._opened().write_trial(trial_id, live=True)
        except Exception:
            self.notify(trial_id)
            raise
        return True


def forget_sweep(name: str, store: Store) -> list[str]:
    """Gives a line for each thing that MLflow keeps."""
    return remove_runs(owner_of(name, store, tracking_uri(store)))
