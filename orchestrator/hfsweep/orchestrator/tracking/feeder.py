"""Feeds MLflow from a thread of its own, so that a slow or absent server never holds up training."""

import threading
from collections.abc import Callable
from functools import partial

from hfsweep.orchestrator.report.build import Report
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.server import import_mlflow, without_secrets

RETRY_SECONDS, LAST_TRIES = 3, 3


class Feeder:
    def __init__(self, sweep: Sweep, store: Store, uri: str, say: Callable[[str], None]) -> None:
        import_mlflow()  # now, and in this thread
        from hfsweep.orchestrator.tracking.writer import Writer

        self._open = partial(Writer, sweep, store, uri)
        self._writer: Writer | None = None
        self._sweep, self._uri, self._say = sweep, uri, say
        self._due: dict[str, None] = {}  # a set that keeps its order
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._feed, daemon=True)
        self._finished = False

    def start(self) -> None:
        self._thread.start()

    def notify(self, trial_id: str) -> None:
        self._due[trial_id] = None

    def finish(self, report: Report | None) -> bool:
        """Write all that is missing and leave no run open. False if MLflow could not be reached."""
        self._ending.set()
        if self._thread.is_alive():
            self._thread.join()
        self._finished = True
        for attempt in range(LAST_TRIES):
            try:
                writer = self._writer = self._writer or self._open()
                if report:
                    for trial_id in self._sweep.trials:
                        writer.write_trial(trial_id, live=False)
                    writer.write_summary(report)
                    writer.write_winners(report)
                writer.close_open_runs()
                return True
            except Exception as error:
                self._writer, problem = None, without_secrets(" ".join(str(error).split()))
                threading.Event().wait(attempt)
        self._say(
            f"MLflow is not up to date ({problem:.200}). The store has all; run `hfsweep sync` later."
        )
        return False

    def close(self) -> None:
        """For a run that ends before its report."""
        if not self._finished and self._thread.is_alive():
            self.finish(None)

    def _feed(self) -> None:
        while not self._ending.wait(1):
            due = list(self._due.copy())
            try:
                self._writer = self._writer or self._open()
                while due and not self._ending.is_set():
                    self._due.pop(due[0], None)
                    self._writer.write_trial(due[0], live=True)
                    due.pop(0)
            except Exception:
                self._say(
                    f"MLflow at {without_secrets(self._uri)} is not answering; training goes on."
                )
                self._writer = None
                self._due.update(dict.fromkeys(due))
                self._ending.wait(RETRY_SECONDS)
