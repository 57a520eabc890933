"""The driver's loop: Tune trains in a thread, while this feeds scorers, MLflow and the display."""

import math
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from hfsweep.orchestrator import plan
from hfsweep.orchestrator.execution.display import Display
from hfsweep.orchestrator.execution.preflight import worker_nodes
from hfsweep.orchestrator.execution.progress import Progress
from hfsweep.orchestrator.execution.scorers import Scorers
from hfsweep.orchestrator.execution.tuning import Event, Fault, Orders, train_packs
from hfsweep.orchestrator.speed import best_pack_size
from hfsweep.orchestrator.tracking.feeder import Feeder


class Supervisor:
    def __init__(
        self, orders: Orders, progress: Progress, feeder: Feeder, display: Display
    ) -> None:
        self._orders, self._progress, self._feeder, self._display = (
            orders,
            progress,
            feeder,
            display,
        )
        self._sweep = progress.sweep
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._scorers = Scorers(orders.store)
        self._stopping = threading.Event()
        self._nodes, self._looked_at, self._written_at = worker_nodes(), 0.0, 0.0
        self._pack_size = 1

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._events.put(Fault("Stopping at a checkpoint. Run again to go on.", fatal=True))

    def run(self, scratch: Path) -> None:
        """Rounds of all that is left, for as long as they get somewhere."""
        try:
            for trial_id in self._progress.states:
                self._score_if_trained(trial_id)
            while not self._stopping.is_set():
                before = dict(self._progress.states)
                training = self._start_training(scratch)
                while not training.done() or not self._events.empty() or self._scorers:
                    self._tick()
                training.result()
                if self._progress.states == before or not self._untrained():
                    return
        finally:
            self._scorers.close()

    def _untrained(self) -> int:
        return self._progress.counts["waiting"] + self._progress.counts["started"]

    def _start_training(self, scratch: Path) -> Future[None]:
        orders, outcome = self._orders, Future[None]()
        slots = orders.demand.slots(list(self._nodes.values()))
        automatic = best_pack_size(orders.store, "cuda" if orders.demand.gpu else "cpu")
        spread = max(1, math.ceil(self._untrained() / slots)) if slots else automatic
        self._pack_size = self._sweep.resources.pack_size or min(automatic, spread)
        packs = plan.make_packs(self._sweep, self._progress.states, self._pack_size)

        def train() -> None:
            try:
                train_packs(orders, packs, slots, scratch, self._events.put, self._stopping)
                outcome.set_result(None)
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=train, daemon=True).start()
        return outcome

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
                snapshot.write(self._orders.store)
                with suppress(OSError):
                    if self._orders.withdrawn():  # by `hfsweep stop`
                        self.stop()
        nodes, demand = list(self._nodes.values()), self._orders.demand
        packs = min(demand.slots(nodes), math.ceil(self._untrained() / self._pack_size))
        self._scorers.dispatch(
            list(self._nodes), int(sum(n["CPU"] for n in nodes)) - packs * demand.cpus
        )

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
            self._scorers.add(self._sweep.trials[trial_id], requests)
