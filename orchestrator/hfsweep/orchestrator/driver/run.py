"""One run of a sweep: repair, train and score what is missing, then report."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace

from hfsweep.core.errors import InputError
from hfsweep.core.interactive import is_interactive
from hfsweep.orchestrator.driver.display import Display
from hfsweep.orchestrator.driver.loop import Loop
from hfsweep.orchestrator.driver.options import RunOptions
from hfsweep.orchestrator.driver.pace import Pace
from hfsweep.orchestrator.driver.progress import Progress
from hfsweep.orchestrator.executors.base import Executor
from hfsweep.orchestrator.executors.capacity import require_slot, this_machine
from hfsweep.orchestrator.executors.in_process import in_process
from hfsweep.orchestrator.executors.ray.startup import on_ray, uses_cluster
from hfsweep.orchestrator.planning import searching
from hfsweep.orchestrator.planning.changes import set_aside
from hfsweep.orchestrator.planning.goals import Goal, grid_goals
from hfsweep.orchestrator.planning.notices import state_notices
from hfsweep.orchestrator.planning.racing import with_rankings
from hfsweep.orchestrator.report.build import build_report
from hfsweep.orchestrator.report.summary import Summary, summarize
from hfsweep.orchestrator.spec.describe import manifest_of
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.store.status import Status
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.server import public_uri, tracking_uri
from hfsweep.orchestrator.tracking.tracker import Tracker
from hfsweep.orchestrator.work.open_data import opened
from hfsweep.orchestrator.work.rehearsal import rehearse
from hfsweep.orchestrator.work.tasks import WorkerConfig
from hfsweep.trainer.devices import gpu_allowed

VERIFY_SECONDS = 10  # that a run spends reading finished trials; `hfsweep verify` reads them all
REHEARSAL_SECONDS = 60


class Driver:
    def __init__(self, sweep: Sweep, store: Store, options: RunOptions, display: Display) -> None:
        self._sweep, self._store, self._options, self._display = sweep, store, options, display
        self._record = store.sweep(sweep.name)
        self._is_local = options.in_process or not uses_cluster()
        self._stopped, self._pace = False, Pace()
        self._tracker: Tracker | None = None

    def run(self, show_table: Callable[[Summary], None]) -> tuple[Summary, Status]:
        with gpu_allowed(self._sweep.resources.gpu != 0):
            return self._run(show_table)

    def _run(self, show_table: Callable[[Summary], None]) -> tuple[Summary, Status]:
        self._refuse_early()
        self._store.check(create=True)
        with ExitStack() as cleanup:
            cleanup.enter_context(self._record.lease(self._say_waiting))
            self._begin()
            cleanup.callback(self._close_tracker)
            cleanup.callback(lambda: self._record.save_status(self._progress.status()))
            cleanup.callback(self._display.close)
            summary = self._work_until_whole()
            self._display.close()
            show_table(summary)
            report = build_report(summary, figures=not self._progress.needs_training)
            self._record.save_report(report.files)  # first, as MLflow may take minutes to catch up
            self._current_tracker().show(self._progress.status())
            self._current_tracker().finish(report)
            if self._repair_found_damage():
                self._display.say("Run the sweep again to replace those files.")
                summary = replace(summary, complete=False)
        return summary, self._progress.status().at_rest()

    def _refuse_early(self) -> None:
        """Before anything is written, downloaded or started."""
        sweep, self._progress = self._sweep, self._grid_progress()
        tracking_uri(self._store)
        if self._options.in_process and sweep.resources.workers > 1:
            raise InputError(
                "`resources.workers` needs Ray. Set it to 1, or run without --in-process."
            )
        if self._is_local and self._progress.needs_training:
            require_slot(sweep.resources, [this_machine()], "this machine")
        without_files = [cls.__name__ for cls in sweep.plugins if is_interactive(cls)]
        without_files += [n for r in sweep.recipes for n, files in r.functions.items() if not files]
        if without_files and not self._options.in_process:
            raise InputError(
                f"{without_files[0]} has no file that Ray's workers could import. Pass "
                "in_process=True, or move it into a module."
            )
        states, goals = self._progress.states, self._progress.goals
        unfinished = [
            goals[key] for key, state in states.items() if state.untrained or state.to_score
        ]
        examples = [
            goal for search in sweep.searches for goal in searching.examples(search, self._store)
        ]
        seconds = min(REHEARSAL_SECONDS, sweep.resources.stall_seconds)
        rehearse([*unfinished, *examples], None if self._options.in_process else seconds)

    def _say_waiting(self, holder: str) -> None:
        self._display.say(f"Waiting for {holder}, which is running this sweep.")

    def _begin(self) -> None:
        self._store.save_snapshot(self._sweep.snapshot)
        self._take_stock()  # of what a driver did that this one waited for
        self._store.remove_abandoned(self._progress.states)
        deadline = time.monotonic() + VERIFY_SECONDS
        for trial_id, state in self._progress.states.items():
            if state.status != "waiting" and time.monotonic() < deadline:
                self._store.trial(trial_id).damaged_files()
        self._repair_found_damage()
        if self._options.retry_failed:
            for search in self._sweep.searches:
                searching.reopen_failed(search, self._store)
            for trial_id, state in self._progress.states.items():
                self._store.trial(trial_id).forget_failures(state)
            self._take_stock()
        self._display.say(self._progress.opening_line())
        for notice in state_notices(self._progress.states.values()):
            self._display.say(notice)

    def _take_stock(self) -> None:
        """Bring the sweep up to date with what its searches and contests have chosen."""
        self._sweep = with_rankings(searching.with_finalists(self._sweep, self._store), self._store)
        self._save_manifest()
        # A removal that began before that may still take our trials; a later one sees that we need them.
        while remover := self._store.remover():
            self._display.say(f"Waiting for {remover}, which is removing trials.")
            time.sleep(0.5)
        self._progress = self._grid_progress()
        self._current_tracker().follow(self._manifest)

    def _save_manifest(self) -> None:
        self._manifest = manifest_of(self._sweep)
        if earlier := set_aside(self._manifest, self._store):
            earlier.keep(self._store)
            self._display.say(earlier.notice())
        self._record.save_manifest(self._manifest)
        self._store.note_lengths(
            r.target.steps for r in self._manifest.recipes.values() if r.is_trained
        )

    def _grid_progress(self) -> Progress:
        return self._progress_of(grid_goals(self._sweep))

    def _progress_of(self, goals: dict[str, Goal]) -> Progress:
        to_search = searching.attempts_left(self._sweep, self._store)
        return Progress(
            self._sweep.name, goals, self._store, to_search, self._pace, self._sweep.later
        )

    def _current_tracker(self) -> Tracker:
        self._tracker = self._tracker or Tracker(self._manifest, self._store, self._display.say)
        return self._tracker

    def _close_tracker(self) -> None:
        if self._tracker:
            self._tracker.close()

    def _repair_found_damage(self) -> bool:
        trial_ids = self._store.take_damaged_trials()
        files = [name for trial_id in trial_ids for name in self._store.trial(trial_id).repair()]
        self._store.take_damaged_trials()
        for trial_id, trial in self._sweep.trials.items():
            record = self._store.trial(trial_id)
            if not self._progress.states[trial_id].untrained and not record.has_description():
                record.describe(trial.record())
        if files:
            self._display.say(f"Removed {len(files):,} damaged files, such as {files[0]}.")
            self._take_stock()
        return bool(files)

    def _work_until_whole(self) -> Summary:
        """Scoring and reporting can find damage, which makes more work."""
        for _ in range(3):
            trained = {key for key, state in self._progress.states.items() if not state.untrained}
            if self._progress.needs_training or self._progress.unscored:
                self._work()
            summary = summarize(self._manifest, self._store)
            lost = any(s.untrained and key in trained for key, s in self._progress.states.items())
            if self._stopped or not (self._repair_found_damage() or lost):
                break
        return summary

    def _work(self) -> None:
        train, sweep = self._progress.needs_training, self._sweep
        self._record.save_status(self._progress.status())
        self._current_tracker().show(self._progress.status())
        if not self._is_local:  # a cluster may take minutes to find room
            self._current_tracker().start()
        scoring_only = sweep.resources.model_copy(update={"gpu": 0, "cpus": 1, "workers": 1})
        with self._record.token() as token:
            resources = sweep.resources if train else scoring_only
            config = WorkerConfig(self._store, sweep.name, token, resources, self._manifest.plugins)
            with ExitStack() as signals, self._executor(config) as executor:
                if not self._is_local:
                    self._display.say(f"MLflow: {public_uri(self._store)}")
                loop = Loop(config, executor, self._display)
                signals.enter_context(_on_interrupt(loop.stop))  # until the executor has ended
                if self._search(loop) and not loop.stopped:
                    self._train_rounds(loop, train)
                self._stopped = loop.stopped
        self._progress.running.clear()

    def _train_rounds(self, loop: Loop, train: bool) -> None:
        """Until the run is stopped, or the end of a round brings no new trials."""
        while True:
            loop.reach(reached := self._progress, self._current_tracker(), train)
            if not self._sweep.later:
                return
            self._take_stock()
            if loop.stopped or self._progress.goals.keys() <= reached.goals.keys():
                return

    def _search(self, loop: Loop) -> bool:
        """False if a round could not be finished."""
        if not self._progress.to_search:
            return True
        stuck = False
        while not (loop.stopped or stuck) and (
            goals := searching.next_goals(self._sweep, self._store)
        ):
            loop.reach(progress := self._progress_of(goals), self._current_tracker())
            stuck = bool(progress.untrained or progress.unscored)
        self._take_stock()
        return not stuck

    def _executor(self, config: WorkerConfig) -> AbstractContextManager[Executor]:
        sweep, states = self._sweep, self._progress.states
        recipes = [
            sweep.trials[key].recipe for key, s in states.items() if s.untrained or s.to_score
        ]
        recipes += [search.example for search in sweep.searches if self._progress.to_search]
        sources = list({id(recipe.dataset): recipe.dataset for recipe in recipes}.values())
        for source in sources if self._is_local else ():  # here, where a download can show progress
            opened(source)
        if self._options.in_process:
            return in_process(config)
        return on_ray(config, sources, self._display.say, self._options.verbose)


@contextmanager
def _on_interrupt(stop: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM calls `stop`, and a second one interrupts. Any later one is
    ignored, so that the executor can end its processes."""
    received = []

    def handle(number: int, frame: object) -> None:
        received.append(number)
        stop()
        if len(received) == 2:
            raise KeyboardInterrupt

    numbers = [signal.SIGINT, signal.SIGTERM] * (
        threading.current_thread() is threading.main_thread()
    )
    earlier = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
