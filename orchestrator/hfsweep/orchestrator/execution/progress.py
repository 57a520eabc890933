"""How far a sweep is, for the terminal, the log and `hfsweep status`."""

import time
from collections import deque
from collections.abc import Iterable

from hfsweep.orchestrator import plan
from hfsweep.orchestrator.execution.training import Update
from hfsweep.orchestrator.report.results import failure_reason
from hfsweep.orchestrator.search.study import attempts_left, with_finalists
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.status import Snapshot
from hfsweep.orchestrator.store.store import Store

RATE_SECONDS = 300


class Progress:
    """The state of every trial, kept current from the workers' reports."""

    def __init__(self, sweep: Sweep, store: Store) -> None:
        self.sweep, self.store = sweep, store
        self.running: dict[str, int] = {}  # id -> step
        self.trained_steps = 0
        self._history: deque[tuple[float, int]] = deque()
        self.rescan()

    def rescan(self) -> None:
        self.sweep = with_finalists(self.sweep, self.store)
        self.states = plan.states_of(self.sweep, self.store.scan(self.sweep.trials))
        self.counts = plan.tally(self.states.values())
        self._steps_left = plan.steps_left(self.sweep, self.states)
        self._reasons: dict[str, str] = {}
        for trial_id in self.states:
            self._note_failure(trial_id)
        self.to_search = -1
        self.count_searches()

    def count_searches(self) -> None:
        if self.to_search:
            self.to_search = sum(
                attempts_left(self.store, search) for search in self.sweep.searches
            )

    def untrained(self) -> int:
        return self.counts["waiting"] + self.counts["started"]

    def needs_training(self) -> bool:
        return bool(self.untrained() or self.to_search)

    def opening_line(self) -> str:
        searching = f"{self.to_search:,} configurations to search; " * bool(self.to_search)
        return (
            f"{self.sweep.name}: {searching}{len(self.states):,} trials, {self.untrained():,} to train, "
            f"{self.untrained() + self.counts['trained']:,} to score."
        )

    def update(self, report: Update) -> None:
        self._refresh(report.changed)
        self.running |= report.steps
        if report.trained:
            now = time.monotonic()
            self.trained_steps += report.trained
            self._history.append((now, self.trained_steps))
            while self._history[0][0] < now - RATE_SECONDS:
                self._history.popleft()

    def _refresh(self, trial_ids: Iterable[str]) -> None:
        for trial_id in trial_ids:
            trial, old = self.sweep.trials[trial_id], self.states[trial_id]
            new = plan.state_of(self.sweep, trial, self.store.trial(trial_id).names())
            self.states[trial_id] = new
            self.running.pop(trial_id, None)
            for state, sign in ((old, -1), (new, 1)):
                self.counts[state.status] += sign
                if state.status in ("waiting", "started"):
                    self._steps_left += sign * (trial.recipe.train.steps - state.step)
            self._note_failure(trial_id)

    def _note_failure(self, trial_id: str) -> None:
        if reason := failure_reason(self.store, trial_id, self.states[trial_id]):
            self._reasons[trial_id] = reason

    def snapshot(self) -> Snapshot:
        ahead = sum(step - self.states[key].step for key, step in self.running.items())
        rate = 0.0
        if len(self._history) > 1:
            (began, before), (_, after) = self._history[0], self._history[-1]
            rate = (after - before) / max(time.monotonic() - began, 1)
        return Snapshot(
            sweep=self.sweep.name,
            trials=len(self.states),
            done=self.counts["done"],
            running=len(self.running),
            scoring=self.counts["trained"],
            failed=self.counts["failed"],
            to_search=self.to_search,
            waiting=self.untrained() - len(self.running),
            steps_left=max(0, self._steps_left - ahead),
            steps_per_second=rate,
            failures=dict(self._reasons),
        )
