"""The driver's loop: it submits what the goals lack, and follows the executor's events."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from hfsweep.orchestrator.driver.display import Display
from hfsweep.orchestrator.driver.progress import Progress
from hfsweep.orchestrator.driver.recovery import Recovery
from hfsweep.orchestrator.executors.base import Executor
from hfsweep.orchestrator.planning.packs import even_sizes, make_packs
from hfsweep.orchestrator.tracking.tracker import Tracker
from hfsweep.orchestrator.work.tasks import (
    Ended,
    Event,
    Fatal,
    ScoreTask,
    Task,
    TrainTask,
    WorkerConfig,
)
from hfsweep.trainer import Recipe

TRACK_AFTER = 3  # seconds; a shorter run leaves MLflow until its table is shown
LOOK_SECONDS = 1
STOP_SECONDS = 30  # of silence, after which a stopped run no longer waits for a checkpoint
BACKLOG = 100  # tasks; beyond that, MLflow is told of a trial only when it is done


class Loop:
    def __init__(self, config: WorkerConfig, executor: Executor, display: Display) -> None:
        self._config, self._executor, self._display = config, executor, display
        self._record = config.store.sweep(config.sweep)
        self._recovery = Recovery(config.store, config.resources.stall_seconds, display.say)
        self._pending: set[Task] = set()
        self._scoring: set[str] = set()
        self._best_sizes: dict[object, int] = {}  # by a recipe's shape
        self._stop_message = ""
        self.stopped = False
        self._began = self._heard_at = time.monotonic()
        self._shown_at = self._saved_at = 0.0

    def stop(
        self, message: str = "Stopping at a checkpoint. Run the sweep again to continue."
    ) -> None:
        """Safe in a signal handler."""
        self._stop_message = self._stop_message or message

    def reach(self, progress: Progress, tracker: Tracker | None = None, train: bool = True) -> None:
        """Until every goal is met or has failed, all attempts are used, or the run is stopped."""
        self._progress, self._tracker = progress, tracker
        self._scoring.clear()
        for trial_id in progress.states:
            self._score_if_trained(trial_id)
        for pack in (
            make_packs(progress.goals, progress.states, self._pack_sizes()) if train else ()
        ):
            progress.pack_sizes |= {trial.id: len(pack) for trial in pack}
            self._submit(TrainTask(tuple(pack), progress.goals[pack[0].id].target.until))
        while self._pending and not self._has_stopped():
            for event in self._executor.poll():
                self._heard_at = time.monotonic()
                self._handle(event)
            self._look_around()
        self._note_stop()

    def _has_stopped(self) -> bool:
        self._note_stop()
        silent = time.monotonic() - self._heard_at > STOP_SECONDS
        return self.stopped and (silent or not self._progress.running)

    def _note_stop(self) -> None:
        if self._stop_message and not self.stopped:
            self.stopped, self._heard_at = True, time.monotonic()
            self._display.say(self._stop_message)
            self._record.withdraw_tokens()

    def _pack_sizes(self) -> Callable[[Recipe], int]:
        if size := self._config.resources.pack_size:
            return lambda recipe: size
        goals, states = self._progress.goals, self._progress.states
        recipes = [goal.trial.recipe for key, goal in goals.items() if states[key].untrained]
        new = {r.shape: r for r in recipes if r.shape not in self._best_sizes}
        if new and self._executor.device == "cuda":
            self._display.say(
                "Measuring how many trials this GPU trains fastest together. This is done only "
                "once."
            )
            if self._tracker:
                self._tracker.start()
        found = self._executor.pack_sizes([*new.values()], lambda: bool(self._stop_message))
        self._best_sizes |= zip(new, found, strict=True)
        # Finished rounds must not count, or a last round of few trials would be one worker's.
        rounds = {goal.round for key, goal in goals.items() if states[key].untrained}
        current = {key: goal for key, goal in goals.items() if goal.round in rounds}
        return even_sizes(current, lambda r: self._best_sizes[r.shape], self._executor.slots())

    def _submit(self, task: Task) -> None:
        if not self.stopped:
            self._pending.add(task)
            self._executor.submit(task)

    def _score_if_trained(self, trial_id: str) -> None:
        goal, requests = self._progress.goals[trial_id], self._progress.states[trial_id].to_score
        if requests and trial_id not in self._scoring:
            self._scoring.add(trial_id)
            measures = {request.key: goal.measures[request.key] for request in requests}
            self._submit(ScoreTask(goal.trial, requests, measures))

    def _handle(self, event: Event) -> None:
        if isinstance(event, Fatal):
            self.stop(event.message)
        elif isinstance(event, Ended):
            self._end(event)
        else:
            if event.notice:
                self._display.say(event.notice)
            self._progress.update(event)
            self._follow_up(event.changed)
            for trial_id in event.steps if event.trained else ():
                self._track(trial_id)
            if self._tracker:
                self._tracker.show_curves(event.curves)

    def _end(self, event: Ended) -> None:
        self._pending.discard(event.task)
        ids = [trial.id for trial in event.task.trials]
        self._progress.refresh(ids)
        if event.loss and not self.stopped and (rest := self._unfinished(event.task)):
            checkpoint = min(self._progress.states[trial.id].step for trial in rest.trials)
            for task in self._recovery.after(rest, event.loss, checkpoint):
                self._submit(task)
            self._progress.refresh(ids)
        self._follow_up(ids)

    def _unfinished(self, task: Task) -> Task | None:
        states = self._progress.states
        if isinstance(task, ScoreTask):
            requests = tuple(r for r in task.requests if r in states[task.trial.id].to_score)
            return replace(task, requests=requests) if requests else None
        trials = tuple(trial for trial in task.trials if states[trial.id].untrained)
        return replace(task, trials=trials) if trials else None

    def _follow_up(self, trial_ids: list[str]) -> None:
        for trial_id in trial_ids:
            self._score_if_trained(trial_id)
            self._track(trial_id)

    def _track(self, trial_id: str) -> None:
        passing = (
            self._progress.states[trial_id].status == "trained" and len(self._pending) > BACKLOG
        )
        if self._tracker and not passing:
            self._tracker.notify(trial_id)

    def _look_around(self) -> None:
        now = time.monotonic()
        if now - self._shown_at < LOOK_SECONDS:
            return
        self._shown_at, status = now, self._progress.status()
        self._display.show(status)
        if self._tracker and now - self._began > TRACK_AFTER:
            self._tracker.show(status)
            self._tracker.start()
        with suppress(OSError):
            if self._config.is_withdrawn():  # by `hfsweep stop`
                self.stop()
        if now - self._saved_at > 5:
            self._saved_at = now
            self._record.save_status(status)
