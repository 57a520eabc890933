"""The driver's loop: it asks for the next work, hands it out, and follows the executor's events."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache

from hfsweep.orchestrator.driver.display import Display
from hfsweep.orchestrator.driver.progress import Progress
from hfsweep.orchestrator.driver.recovery import Recovery
from hfsweep.orchestrator.executors.base import Executor
from hfsweep.orchestrator.planning.tasks import ScoreTask, Task, TrainTask
from hfsweep.orchestrator.planning.work import Packing, next_work
from hfsweep.orchestrator.spec.plan import Cell, Target
from hfsweep.orchestrator.tracking.tracker import Tracker
from hfsweep.orchestrator.tuning.tuner import Tuner
from hfsweep.orchestrator.work.tasks import Ended, Event, Fatal, WorkerConfig
from hfsweep.trainer import Recipe
from hfsweep.trainer.arithmetic import compiles

TRACK_AFTER = 3  # seconds; a shorter run leaves MLflow until its table is shown
LOOK_SECONDS = 1
STOP_SECONDS = 30  # of silence, after which a stopped run no longer waits for a checkpoint
BACKLOG = 100  # tasks; beyond that, MLflow is told of a trial only when it is done
LARGE, PLANNING_SHARE = 1000, 0.1  # with so many goals, planning takes at most this of the time
MOST_TASKS = 6  # for one target of one trial; more would mean that its files keep getting damaged


class Loop:
    def __init__(
        self,
        config: WorkerConfig,
        executor: Executor,
        tuner: Tuner,
        progress: Progress,
        display: Display,
        tracker: Tracker | None = None,
        save: Callable[[], None] = lambda: None,
    ) -> None:
        """`save` stores the tuner's choices, before any work that follows from them."""
        self._config, self._executor, self._display = config, executor, display
        self._tuner, self._progress, self._tracker, self._save = tuner, progress, tracker, save
        self._record = config.store.sweep(config.sweep)
        self._recovery = Recovery(config.store, config.resources.stall_seconds, display.say)
        self._pending: set[Task] = set()
        self._busy: Counter[str] = Counter()  # a trial's pending tasks
        self._given_up: set[str] = set()  # until another run
        self._tries: Counter[tuple[str, Target]] = Counter()
        self._moved: set[Cell] = set()  # whose trials have changed since they were last decided
        self._best_sizes: dict[object, int] = {}  # by a recipe's shape
        self._stop_message, self.stopped = "", False
        self._began = self._heard_at = time.monotonic()
        self._shown_at = self._saved_at = self._plan_at = 0.0

    def stop(
        self, message: str = "Stopping at a checkpoint. Run the sweep again to continue."
    ) -> None:
        """Safe in a signal handler."""
        self._stop_message = self._stop_message or message

    def run(self, train: bool = True) -> None:
        """Until every goal is met or has failed, all attempts are used, or the run is stopped."""
        self._plan(train)
        while self._pending and not self._has_stopped():
            for event in self._executor.poll():
                self._heard_at = time.monotonic()
                self._handle(event)
            if self._moved and (not self._pending or time.monotonic() >= self._plan_at):
                self._plan(train)
            self._look_around()
        self._note_stop()
        self._progress.running.clear()

    def _plan(self, train: bool) -> None:
        began, progress = time.monotonic(), self._progress
        moved, self._moved = self._moved, set()
        waiting = (
            progress.goals[k] for k, s in progress.states.items() if s.untrained or s.to_score
        )
        if self._tuner.update(moved - {cell for goal in waiting for cell in goal.cells}):
            self._save()
            progress.follow()
        self._note_stop()
        if not self.stopped:
            stages = {c.cell: c.stage for c in self._tuner.sweep.choices if not c.is_final}
            busy, packing = {*+self._busy, *self._given_up}, self._packing() if train else None
            measures = self._tuner.spec.measures
            for task in next_work(progress.goals, progress.states, measures, stages, busy, packing):
                self._submit(task)
                for trial in task.trials:
                    self._tries[key := (trial.id, progress.goals[trial.id].target)] += 1
                    if self._tries[key] >= MOST_TASKS:
                        self._given_up.add(trial.id)
        if len(progress.goals) >= LARGE:
            self._plan_at = began + (time.monotonic() - began) / PLANNING_SHARE

    def _packing(self) -> Packing:
        resources, progress, on_cpu = (
            self._config.resources,
            self._progress,
            self._executor.device == "cpu",
        )
        missing = (
            progress.goals[k].trial.recipe for k, s in progress.states.items() if s.untrained
        )
        recipes = {recipe.shape: recipe for recipe in missing if isinstance(recipe, Recipe)}
        new = [] if resources.pack_size else [s for s in recipes if s not in self._best_sizes]
        if new and not on_cpu:
            self._display.say("Measuring how many trials this GPU trains fastest together.")
            if self._tracker:
                self._tracker.start()
        found = self._executor.pack_sizes(
            [recipes[s] for s in new], lambda: bool(self._stop_message)
        )
        self._best_sizes |= zip(new, found, strict=True)

        def best_size(recipe: Recipe) -> int:
            return resources.pack_size or self._best_sizes.get(recipe.shape, 1)

        @cache
        def is_compiled(shape: object) -> bool:
            """On a CPU, where its members then take turns."""
            if shape not in recipes or not on_cpu:
                return False
            return compiles(recipes[shape]) if resources.compile is None else resources.compile

        def gains(recipe: Recipe) -> bool:
            return best_size(recipe) > 1 and not is_compiled(recipe.shape)

        return Packing(self._executor.slots(), best_size, bool(resources.pack_size), gains)

    def _has_stopped(self) -> bool:
        self._note_stop()
        silent = time.monotonic() - self._heard_at > STOP_SECONDS
        return self.stopped and (silent or not self._progress.running)

    def _note_stop(self) -> None:
        if self._stop_message and not self.stopped:
            self.stopped, self._heard_at = True, time.monotonic()
            self._display.say(self._stop_message)
            self._record.withdraw_tokens()

    def _submit(self, task: Task) -> None:
        self._pending.add(task)
        self._busy.update(trial.id for trial in task.trials)
        if isinstance(task, TrainTask):
            self._progress.pack_sizes |= {trial.id: len(task.trials) for trial in task.trials}
        self._executor.submit(task)

    def _handle(self, event: Event) -> None:
        if isinstance(event, Fatal):
            self.stop(event.message)
        elif isinstance(event, Ended):
            self._end(event)
        else:
            if event.notice:
                self._display.say(event.notice)
            self._progress.update(event)
            self._track([*event.changed, *(event.steps if event.trained else ())])
            if self._tracker:
                self._tracker.show_curves(event.curves)

    def _end(self, event: Ended) -> None:
        self._pending.discard(event.task)
        self._busy.subtract(ids := [trial.id for trial in event.task.trials])
        self._progress.refresh(ids)
        if event.loss and not self.stopped and (rest := self._unfinished(event.task)):
            checkpoint = min(self._progress.states[trial.id].step for trial in rest.trials)
            tasks = self._recovery.after(rest, event.loss, checkpoint)
            for task in tasks:
                self._submit(task)
            self._progress.refresh(ids)
            if not tasks and (left := self._unfinished(rest)):
                self._given_up |= {trial.id for trial in left.trials}
        goals = self._progress.goals
        self._moved |= {cell for key in ids if key in goals for cell in goals[key].cells}
        self._track(ids)

    def _unfinished(self, task: Task) -> Task | None:
        states = self._progress.states
        if isinstance(task, ScoreTask):
            wanted = states[task.trial.id].to_score if task.trial.id in states else ()
            requests = tuple(request for request in task.requests if request in wanted)
            return replace(task, requests=requests) if requests else None
        trials = tuple(t for t in task.trials if t.id in states and states[t.id].untrained)
        return replace(task, trials=trials) if trials else None  # type: ignore[arg-type]

    def _track(self, trial_ids: list[str]) -> None:
        for trial_id in trial_ids:
            state = self._progress.states.get(trial_id)
            passing = state and state.status == "trained" and len(self._pending) > BACKLOG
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
