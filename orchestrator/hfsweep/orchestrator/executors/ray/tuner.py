"""Packs as Ray Tune trials. Tune schedules them; the driver retries, and the store says what is done."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from hfsweep.orchestrator.executors.ray.nodes import bundle_of, loss_from
from hfsweep.orchestrator.executors.ray.remote import Parcel, watched
from hfsweep.orchestrator.planning.tasks import Task
from hfsweep.orchestrator.settings import default_environment
from hfsweep.orchestrator.work.tasks import Ended, Event, Fatal, Loss, Update, WorkerConfig
from hfsweep.trainer.process import tune_process

WAVE = 1000  # packs to a Tuner, whose loop and snapshots slow down with the trials it has seen
START_SECONDS = 300  # that an actor may take to start
TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",  # a hung actor never stops by itself
    "RAY_AIR_NEW_OUTPUT": "0",  # its reporter prints even at verbose=0
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


class PackTrainable(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._events = self._work(new_config["task"])
        return True

    def _work(self, parcel: Parcel[Task]) -> Iterator[Update | Fatal]:
        tune_process(parcel.config.resources.cpus)
        if parcel.config.resources.workers == 1:
            yield from watched(parcel.config, parcel.open())
        else:
            from hfsweep.orchestrator.executors.ray import data_parallel  # slow to import

            yield from data_parallel.train(parcel)

    def step(self) -> dict[str, Any]:
        result: dict[str, Any] = {"events": [], "node": ray.get_runtime_context().get_node_id()}
        for event in self._events:
            result["events"].append(event)
            if isinstance(event, Update) and event.steps:  # in mid-training
                return result
        return result | {"done": True}


class FillEverySlot(FIFOScheduler):
    """Tune gives a free actor the oldest pending trial, and kills the actor that was starting for it.
    With packs shorter than an actor's start, one worker would do them all. So at first the oldest
    trials are left to the actors that are starting."""

    def __init__(self, slots: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._starting, self._slots, self._until = slots, slots, time.monotonic() + START_SECONDS

    def choose_trial_to_run(self, tune_controller: Any) -> TuneTrial | None:
        live = tune_controller.get_live_trials()
        pending = sorted((t for t in live if t.status == t.PENDING), key=lambda t: t.config["pack"])
        self._starting = min(self._starting, self._slots - len(live) + len(pending))
        spared = max(0, self._starting) if time.monotonic() < self._until else 0
        return next(iter(pending[spared:] or pending[-1:]), None)


@dataclass
class _Live:
    task: Task
    attempt: WorkerConfig
    node: str | None = None
    heard: float = field(default_factory=time.monotonic)


class PackTuner(tune.Callback, tune.Stopper):
    """Feeds Tune from a queue, in a thread of its own, and passes the workers' events on."""

    def __init__(
        self, config: WorkerConfig, scratch: Path, slots: int, emit: Callable[[Event], None]
    ) -> None:
        self._config, self._scratch, self._slots, self._emit = config, scratch, slots, emit
        self._queue: SimpleQueue[Task] = SimpleQueue()
        self._live: dict[int, _Live] = {}
        self._numbers, self._closing = count(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.error: BaseException | None = None
        # Tune keeps one trial pending unless told otherwise, which would leave free workers idle.
        default_environment(TUNE_SETTINGS | {"TUNE_MAX_PENDING_TRIALS_PG": str(slots + 3)})
        self._thread.start()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune snapshots its settings, and nothing restores them

    @property
    def unfinished(self) -> int:
        return self._queue.qsize() + len(self._live)

    def submit(self, task: Task) -> None:
        self._queue.put(task)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(timeout=30)

    def _run(self) -> None:
        try:
            while not self._closing.wait(0.05):
                if not self._queue.empty():
                    self._fit()
        except BaseException as error:
            self.error = error

    def _fit(self) -> None:
        resources, limit = self._config.resources, None
        bundle = bundle_of(resources)
        if resources.workers > 1:  # Ray Train reserves the workers; the trial only watches them
            bundle, limit = {"memory": 1e6}, max(self._slots, 1)
        tune.Tuner(
            tune.with_resources(PackTrainable, tune.PlacementGroupFactory([bundle])),
            tune_config=tune.TuneConfig(
                search_alg=_Suggestions(self),
                scheduler=FillEverySlot(self._slots),
                num_samples=WAVE,
                max_concurrent_trials=limit,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=str(self._scratch / "tune"),
                callbacks=[self],
                stop=self,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()

    def next_config(self) -> dict[str, Any] | None:
        try:
            task = self._queue.get(timeout=0 if self._live else 0.05)  # or Tune's loop would spin
        except Empty:
            return None
        self._live[number := next(self._numbers)] = live = _Live(task, self._config.for_attempt())
        return {"pack": number, "task": Parcel.of(live.attempt, task)}

    def on_trial_result(
        self, iteration: int, trials: Any, trial: TuneTrial, result: Any, **info: Any
    ) -> None:
        live = self._live[trial.config["pack"]]
        live.node, live.heard = result.get("node", live.node), time.monotonic()
        for event in result.pop("events", ()):
            self._emit(event)

    def on_trial_complete(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        self._end(trial, None)

    def on_trial_error(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        if live := self._live.get(trial.config["pack"]):
            hung = time.monotonic() - live.heard >= self._config.resources.stall_seconds
            self._end(trial, loss_from(trial.get_pickled_error(), live.node, hung))

    def _end(self, trial: TuneTrial, loss: Loss | None) -> None:
        if live := self._live.pop(trial.config["pack"], None):
            self._config.end_attempt(live.attempt)
            self._emit(Ended(live.task, loss))

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._closing.is_set()


class _Suggestions(Searcher):
    """One pack at a time; `grid_search` would copy the whole grid for each."""

    def __init__(self, tuner: PackTuner) -> None:
        super().__init__()
        self._tuner = tuner

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def suggest(self, trial_id: str) -> Any:
        return Searcher.FINISHED if self._tuner.stop_all() else self._tuner.next_config()

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass  # the store is the only state
