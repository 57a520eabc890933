"""Feeds MLflow from a thread of its own, so that a slow or absent server never holds up training."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from hfsweep.orchestrator.report.build import Report
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.server import import_mlflow, without_secrets

if TYPE_CHECKING:
    from hfsweep.orchestrator.tracking.writer import Writer

RETRY_SECONDS, LAST_TRIES, QUIET_SECONDS = 3, 3, 15


class Feeder:
    def __init__(self, store: Store, uri: str, say: Callable[[str], None]) -> None:
        import_mlflow()  # now, and in this thread
        self._store, self._uri, self._say = store, uri, say
        self._writer: Writer | None = None
        self._due: dict[str, None] = {}  # a set that keeps its order
        self._ending = threading.Event()
        self._live: tuple[threading.Thread, Sweep] | None = None

    def start(self, sweep: Sweep) -> None:
        self._live = threading.Thread(target=self._feed, args=[sweep], daemon=True), sweep
        self._live[0].start()

    def notify(self, trial_id: str) -> None:
        self._due[trial_id] = None

    def finish(self, sweep: Sweep, report: Report | None) -> bool:
        """Write all that is missing and leave no run open. False if MLflow could not be reached."""
        self._ending.set()
        if self._live:
            self._live[0].join()
            self._live = None
        for attempt in range(LAST_TRIES):
            time.sleep(attempt)
            try:
                writer = self._opened(sweep)
                if report:
                    self._catch_up(writer, sweep)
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
        if self._live:
            self.finish(self._live[1], None)

    def _catch_up(self, writer: "Writer", sweep: Sweep) -> None:
        """A large sweep takes minutes, and silence would look like a hang."""
        said_at = time.monotonic()
        for count, trial_id in enumerate(sweep.trials, 1):
            writer.write_trial(trial_id, live=False)
            if time.monotonic() - said_at >= QUIET_SECONDS:
                said_at = time.monotonic()
                self._say(f"Bringing MLflow up to date: {count:,}/{len(sweep.trials):,} trials.")

    def _opened(self, sweep: Sweep) -> "Writer":
        from hfsweep.orchestrator.tracking.writer import Writer

        self._writer = self._writer or Writer(sweep, self._store, self._uri)
        return self._writer

    def _feed(self, sweep: Sweep) -> None:
        while not self._ending.wait(1):
            for trial_id in self._due.copy():
                if self._ending.is_set():
                    return
                del self._due[trial_id]
                try:
                    self._opened(sweep).write_trial(trial_id, live=True)
                except Exception:
                    self._say(
                        f"MLflow at {without_secrets(self._uri)} is not answering; training goes on."
                    )
                    self._writer, self._due[trial_id] = None, None
                    self._ending.wait(RETRY_SECONDS)
                    break
