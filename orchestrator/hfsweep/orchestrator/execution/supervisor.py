"""The driver's loop: Tune trains in a thread, while this feeds scorers, MLflow and the display."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from hfsweep.orchestrator import plan
from hfsweep.orchestrator.execution.display import Display
from hfsweep.orchestrator.execution.preflight import worker_nodes
from hfsweep.orchestrator.execution.progress import Progress
from hfsweep.orchestrator.execution.scorers import Scorers
from hfsweep.orchestrator.execution.tuning import train_packs
from hfsweep.orchestrator.execution.worker import Event, Fault, Orders
from hfsweep.orchestrator.search.study import attempts_left
from hfsweep.orchestrator.search.tuning import run_search
from hfsweep.orchestrator.speed import best_pack_size
from hfsweep.orchestrator.tracking.feeder import Feeder
from hfsweep.trainer import Recipe, Trial


class Supervisor:
    def __init__(
        self, orders: Orders, progress: Progress, feeder: Feeder, display: Display
    ) -> None:
        self._orders, self._progress = orders, progress
        self._feeder, self._display = feeder, display
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._scorers = Scorers(orders.store)
        self._stopping = threading.Event()
        self._nodes, self._looked_at, self._written_at = worker_nodes(), 0.0, 0.0
        self._pack_size = 1

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._events.put(Fault("Stopping at a checkpoint. Run again to go on.", fatal=True))

    def run(self, scratch: Path) -> None:
        """The searches, then rounds of all that is left for as long as they get somewhere."""
        progress = self._progress
        try:
            for search in progress.sweep.searches:
                if attempts_left(progress.store, search) and not self._stopping.is_set():
                    self._display.say(f"Searching {', '.join(search.cell)}.")
                    self._oversee(run_search, search, scratch)
            if progress.sweep.searches:
                progress.rescan()
            self._feeder.start(progress.sweep)
            for trial_id in progress.states:
                self._score_if_trained(trial_id)
            while not self._stopping.is_set():
                before = dict(progress.states)
                self._oversee(train_packs, self._packs(), scratch)
                if progress.states == before or not progress.untrained():
                    return
        finally:
            self._scorers.close()

    def _slots(self) -> int:
        return self._orders.demand.slots(list(self._nodes.values()))

    def _packs(self) -> list[list[Trial]]:
        """Packs of the best size, or smaller if some worker would otherwise get none."""
        sweep, slots = self._progress.sweep, self._slots()
        device = "cuda" if self._orders.demand.gpu else "cpu"
        spread = max(1, math.ceil(self._progress.untrained() / slots)) if slots else math.inf

        def size(recipe: Recipe, count: int) -> int:
            best = min(best_pack_size(self._orders.store, device, recipe), spread)
            return math.ceil(count / math.ceil(count / best))  # equal packs, not one left over

        packs = plan.make_packs(sweep, self._progress.states, sweep.resources.pack_size or size)
        self._pack_size = max(map(len, packs), default=1)
        return packs

    def _oversee(self, tune: Callable[..., None], work: object, scratch: Path) -> None:
        outcome, slots = Future[None](), self._slots()

        def run() -> None:
            try:
                tune(self._orders, work, slots, scratch, self._events.put, self._stopping)
                outcome.set_result(None)
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()  # so that a second Ctrl-C need not wait
        while not outcome.done() or not self._events.empty() or self._scorers:
            self._tick()
        outcome.result()

    def _tick(self) -> None:
        for event in self._scorers.collect(timeout=0.1):
            self._events.put(event)
        for _ in range(self._events.qsize()):
            self._handle(self._events.get())
        now = time.monotonic()
        if now - self._looked_at > 1:
            self._nodes, self._looked_at = worker_nodes(), now
            snapshot = self._progress.snapshot()
            self._display.show(snapshot)
            if now - self._written_at > 5:
                self._written_at = now
                self._progress.count_searches()
                snapshot.write(self._orders.store)
                with suppress(OSError):
                    if self._orders.withdrawn():  # by `hfsweep stop`
                        self.stop()
        demand, cpus = self._orders.demand, sum(node["CPU"] for node in self._nodes.values())
        packs = min(self._slots(), math.ceil(self._progress.untrained() / self._pack_size))
        self._scorers.dispatch(list(self._nodes), int(cpus) - packs * demand.cpus * demand.workers)

    def _handle(self, event: Event) -> None:
        if isinstance(event, Fault):
            if not self._stopping.is_set():
                self._display.say(event.message)
            if event.fatal:
                self._stopping.set()
                self._orders.store.sweep(self._orders.sweep).remove(self._orders.token)
                self._scorers.close()
            return
        if event.notice:
            self._display.say(event.notice)
        begun = event.steps.keys() - self._progress.running.keys()
        self._progress.update(event)
        for trial_id in {*event.changed, *begun}:
            self._score_if_trained(trial_id)
            # A run is written once it has something new to show, not for each stage of a quick trial.
            if self._progress.states[trial_id].status != "trained" or len(self._scorers) < 100:
                self._feeder.notify(trial_id)

    def _score_if_trained(self, trial_id: str) -> None:
        requests = self._progress.states[trial_id].to_score
        if requests and not self._stopping.is_set():
            self._scorers.add(self._progress.sweep.trials[trial_id], requests)
