"""What only a running sweep shows in MLflow: its counts, its table so far, and growing curves."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from hfsweep.core.snapshot import is_users
from hfsweep.orchestrator.report.figures.winners import best_trials
from hfsweep.orchestrator.report.summary import Summary, summarize
from hfsweep.orchestrator.store.choices import Sweep
from hfsweep.orchestrator.store.status import Status
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.trials import Curves
from hfsweep.orchestrator.tuning.tuner import settled

if TYPE_CHECKING:
    from hfsweep.orchestrator.tracking.writer import Writer

SHARE = 0.003  # of one core, for each of the counts, the table and the curves
HEAD_START = 20  # seconds, whose share may be spent at once
SUMMARY_SECONDS = 5


class Budget:
    """Keeps one kind of work within its share of the time. Waiting for MLflow does not count."""

    def __init__(self, pause: float = 0) -> None:
        self._began, self._pause, self._next_at = time.monotonic(), pause, 0.0
        self.spent = 0.0  # CPU seconds

    def allows(self) -> bool:
        now = time.monotonic()
        return now >= self._next_at and self.spent <= SHARE * (now - self._began + HEAD_START)

    @contextmanager
    def spending(self) -> Iterator[None]:
        before = time.thread_time()
        yield
        self.spent += time.thread_time() - before
        self._next_at = time.monotonic() + self._pause


class Live:
    """The driver sets `status` and `curves`, and the tracker's thread writes them."""

    def __init__(self, store: Store) -> None:
        self.status: Status | None = None
        self.curves: dict[str, Curves] = {}  # by trial, the longest waiting first
        self._store = Store(store)  # what it finds damaged is not the driver's to repair yet
        self._counts, self._table = Budget(SUMMARY_SECONDS), Budget(SUMMARY_SECONDS)
        self._curves = Budget()
        self._summary: Summary | None = None
        self._tabulated = 0  # the number of ended trials that the table is from
        self._drawn: set[str] = set()

    def write_next(self, writer: "Writer") -> bool:
        """False if nothing is due."""
        if (status := self.status) and self._counts.allows():
            ended = status.done + status.failed
            if ended != self._tabulated and self._table.allows():
                with self._table.spending(), suppress(Exception):  # the report will say why
                    self._summary = summarize(
                        settled(_without_plugins(writer.sweep), self._store), self._store
                    )
                self._tabulated = ended
            with self._counts.spending():
                self._write_summary(writer, status, live=True)
            return True
        # A trial's first points do not wait for the budget, but the later ones pay for them.
        waiting = [*self.curves.copy()]
        due = [key for key in waiting if key not in self._drawn]
        if not (due := due or (waiting if self._curves.allows() else [])):
            return False
        curves = self.curves.pop(due[0])
        if due[0] in writer.sweep.trials:
            with self._curves.spending():
                writer.write_curves(due[0], curves)
            self._drawn.add(due[0])
        return True

    def write_stopped(self, writer: "Writer") -> None:
        if self.status:
            self._write_summary(writer, self.status.at_rest(), live=False)

    def _write_summary(self, writer: "Writer", status: Status, live: bool) -> None:
        summary = self._summary
        has_table = summary and not summary.table.empty
        winners = best_trials(summary) if summary and has_table else {}
        known = {k: best for k, best in winners.items() if best.trial_id in writer.sweep.trials}
        writer.summary.write_progress(status, summary, writer.links(known), live)


def _without_plugins(sweep: Sweep) -> Sweep:
    """Loading a user's metric swaps modules, which a training in this process may be using."""
    metrics = {
        name: replace(entry, compares=entry.compares and not is_users(entry.record["type"]))
        for name, entry in sweep.plan.metrics.items()
    }
    return sweep.with_plan(metrics=metrics)
