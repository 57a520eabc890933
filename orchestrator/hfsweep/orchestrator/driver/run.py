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
from hfsweep.orchestrator.driver.progress import Progress
from hfsweep.orchestrator.executors.base import Executor
from hfsweep.orchestrator.executors.capacity import require_slot, this_machine
from hfsweep.orchestrator.executors.in_process import in_process
from hfsweep.orchestrator.executors.ray.startup import on_ray, uses_cluster
from hfsweep.orchestrator.planning.changes import set_aside
from hfsweep.orchestrator.planning.goals import Goal, later_recipes
from hfsweep.orchestrator.planning.notices import state_notices
from hfsweep.orchestrator.report.build import build_report
from hfsweep.orchestrator.report.summary import Summary, summarize
from hfsweep.orchestrator.store.status import Status
from hfsweep.orchestrator.tracking.server import public_uri
from hfsweep.orchestrator.tracking.tracker import Tracker
from hfsweep.orchestrator.tuning.searching import reopen_failed
from hfsweep.orchestrator.tuning.tuner import Tuner, settled
from hfsweep.orchestrator.work.open_data import opened
from hfsweep.orchestrator.work.rehearsal import rehearse
from hfsweep.orchestrator.work.tasks import WorkerConfig
from hfsweep.trainer.devices import gpu_allowed

VERIFY_SECONDS = 10  # that a run spends reading finished trials; `hfsweep verify` reads them all
REHEARSAL_SECONDS = 60


class Driver:
    def __init__(self, tuner: Tuner, options: RunOptions, display: Display) -> None:
        self._spec, self._store = tuner.spec, tuner.records.store
        self._tuner, self._progress = tuner, Progress(tuner)
        self._options, self._display = options, display
        self._record = self._store.sweep(self._spec.name)
        self._tracker = Tracker(tuner.sweep, self._store, display.say)
        self._is_local = options.in_process or not uses_cluster()
        self._stopped = False

    def run(self, show_table: Callable[[Summary], None]) -> tuple[Summary, Status]:
        with ExitStack() as cleanup:
            cleanup.enter_context(gpu_allowed(self._spec.resources.gpu != 0))
            self._refuse_early()
            self._store.check(create=True)
            cleanup.enter_context(self._record.lease(self._say_waiting))
            self._begin()
            cleanup.callback(self._tracker.close)
            cleanup.callback(lambda: self._record.save_status(self._progress.status()))
            cleanup.callback(self._display.close)
            summary = self._work_until_whole()
            self._display.close()
            show_table(summary)
            report = build_report(summary, figures=not self._progress.needs_training)
            self._record.save_report(report.files)  # first, as MLflow may take minutes to catch up
            self._tracker.show(self._progress.status())
            self._tracker.finish(report)
            if self._repair_found_damage():
                self._display.say("Run the sweep again to replace those files.")
                summary = replace(summary, complete=False)
        return summary, self._progress.status().at_rest()

    def _refuse_early(self) -> None:
        """Before anything is written, downloaded or started."""
        spec, progress = self._spec, self._progress
        if self._options.in_process and spec.resources.workers > 1:
            raise InputError(
                "`resources.workers` needs Ray. Set it to 1, or run without --in-process."
            )
        if self._is_local and progress.needs_training:
            require_slot(spec.resources, [this_machine()], "this machine")
        without_files = [cls.__name__ for cls in spec.plugins if is_interactive(cls)]
        without_files += [n for r in spec.examples for n, files in r.functions.items() if not files]
        if without_files and not self._options.in_process:
            raise InputError(
                f"{without_files[0]} has no file that Ray's workers could import. Pass "
                "in_process=True, or move it into a module."
            )
        seconds = min(REHEARSAL_SECONDS, spec.resources.stall_seconds)
        rehearse(self._unfinished(), spec.measures, None if self._options.in_process else seconds)

    def _unfinished(self) -> list[Goal]:
        goals, states = self._progress.goals, self._progress.states
        return [goals[key] for key, state in states.items() if state.untrained or state.to_score]

    def _say_waiting(self, holder: str) -> None:
        self._display.say(f"Waiting for {holder}, which is running this sweep.")

    def _begin(self) -> None:
        self._store.save_snapshot(self._spec.snapshot)
        self._tuner.start_over()  # from what a driver did that this one waited for
        if earlier := set_aside(self._tuner.sweep, self._store):
            earlier.keep(self._store)
            self._display.say(earlier.notice())
        self._take_stock()
        self._store.remove_abandoned(self._progress.states)
        deadline = time.monotonic() + VERIFY_SECONDS
        for trial_id, state in self._progress.states.items():
            if state.status != "waiting" and time.monotonic() < deadline:
                self._store.trial(trial_id).damaged_files()
        self._repair_found_damage()
        if self._options.retry_failed:
            for search in self._spec.searches:
                reopen_failed(search, self._tuner.records)
            for trial_id, state in self._progress.states.items():
                self._store.trial(trial_id).forget_failures(state)
            self._tuner.start_over()
            self._take_stock()
        self._display.say(self._progress.opening_line())
        for notice in state_notices(self._progress.states.values()):
            self._display.say(notice)

    def _take_stock(self) -> None:
        self._save()
        self._progress.follow()

    def _save(self) -> None:
        """A removal that began before this may still take our trials; a later one sees that we need them."""
        while True:
            for searched in self._tuner.searches.values():
                for attempt in searched.changed:
                    self._store.search(searched.search.id).save(attempt)
            self._record.save(sweep := self._tuner.sweep)
            self._store.note_lengths(filter(None, (arm.candidate.steps for arm in sweep.arms)))
            self._tracker.follow(sweep)
            if not self._store.remover():
                return
            while remover := self._store.remover():
                self._display.say(f"Waiting for {remover}, which is removing trials.")
                time.sleep(0.5)
            self._tuner.start_over()

    def _repair_found_damage(self) -> bool:
        trial_ids = self._store.take_damaged_trials()
        files = [name for trial_id in trial_ids for name in self._store.trial(trial_id).repair()]
        self._store.take_damaged_trials()
        for trial_id, goal in self._progress.goals.items():
            record = self._store.trial(trial_id)
            if not self._progress.states[trial_id].untrained and not record.has_description():
                record.describe(goal.trial.record())
        if files:
            self._display.say(f"Removed {len(files):,} damaged files, such as {files[0]}.")
            self._tuner.start_over()
            self._take_stock()
        return bool(files)

    def _work_until_whole(self) -> Summary:
        """Scoring and reporting can find damage, which makes more work."""
        for _ in range(3):
            only_scores = not self._progress.needs_training
            if self._progress.needs_work:
                self._work(train=not only_scores)
            summary = summarize(settled(self._tuner.sweep, self._store), self._store)
            lacks_training = only_scores and self._progress.needs_training
            if self._stopped or not (self._repair_found_damage() or lacks_training):
                break
        return summary

    def _work(self, train: bool) -> None:
        spec = self._spec
        self._record.save_status(self._progress.status())
        self._tracker.show(self._progress.status())
        if not self._is_local:  # a cluster may take minutes to find room
            self._tracker.start()
        scoring_only = spec.resources.model_copy(update={"gpu": 0, "cpus": 1, "workers": 1})
        with self._record.token() as token:
            resources = spec.resources if train else scoring_only
            config = WorkerConfig(self._store, spec.name, token, resources, spec.plan.plugins)
            with ExitStack() as signals, self._executor(config) as executor:
                if not self._is_local:
                    self._display.say(f"MLflow: {public_uri(self._store)}")
                parts = self._tuner, self._progress, self._display, self._tracker
                loop = Loop(config, executor, *parts, self._save)
                signals.enter_context(_on_interrupt(loop.stop))  # until the executor has ended
                loop.run(train)
                self._stopped = loop.stopped

    def _executor(self, config: WorkerConfig) -> AbstractContextManager[Executor]:
        recipes = [*(goal.trial.recipe for goal in self._unfinished()), *later_recipes(self._tuner)]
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

    is_main = threading.current_thread() is threading.main_thread()  # no other may set a handler
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    earlier = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
