"""Packs as Ray Tune trials. Tune schedules and retries; only the store says what is finished."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from hfsweep.orchestrator.execution.training import Update
from hfsweep.orchestrator.execution.worker import Event, Fault, Orders, work
from hfsweep.orchestrator.settings import default_environment
from hfsweep.trainer import Trial

WAVE = 1000  # packs to a Tuner, whose loop and snapshots slow down with the trials it has seen
START_SECONDS = 300  # that an actor may take to start
TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "RAY_AIR_NEW_OUTPUT": "0",  # its reporter prints even at verbose=0
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


class PackTrainable(tune.Trainable):
    def setup(self, config: dict[str, Any], orders: Orders, packs: list[list[Trial]]) -> None:  # type: ignore[override]
        self._orders, self._packs = orders, packs
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._events = work(self._orders, self._packs[new_config["pack"]])
        return True

    def step(self) -> dict[str, Any]:
        events = []
        for event in self._events:
            events.append(event)
            if isinstance(event, Update) and event.steps:  # in mid-training
                return {"events": events}
        return {"events": events, "done": True}


class InOrder(Searcher):
    """Hands Tune one small key at a time; `grid_search` would copy the whole grid for each."""

    def __init__(self, count: int, stopping: threading.Event) -> None:
        super().__init__()
        self._keys, self._stopping = iter(range(count)), stopping

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def suggest(self, trial_id: str) -> Any:
        key = None if self._stopping.is_set() else next(self._keys, None)
        return Searcher.FINISHED if key is None else {"pack": key}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass  # the store is the only state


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


class Relay(tune.Callback, tune.Stopper):
    """Passes the workers' events on, and ends a stopped run once no pack is training."""

    def __init__(
        self,
        emit: Callable[[Event], None],
        stopping: threading.Event,
        members: Callable[[dict[str, Any]], Sequence[Trial]] = lambda config: (),
    ) -> None:
        self._emit, self._stopping, self._members = emit, stopping, members
        self._training: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune snapshots its settings, and nothing restores them

    def on_trial_result(
        self, iteration: int, trials: Any, trial: TuneTrial, result: Any, **info: Any
    ) -> None:
        for event in result.pop("events", ()):
            self._emit(event)

    def on_trial_start(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        self._training.add(trial.trial_id)

    def on_trial_complete(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        self._training.discard(trial.trial_id)
        self._emit(Update(changed=[member.id for member in self._members(trial.config)]))

    def on_trial_error(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        cause = str(trial.get_error()).strip().splitlines()[-1]
        message = f"A worker was lost or failed; its pack resumes from its checkpoint. {cause}"
        self._emit(Fault(message, fatal=False))
        self.on_trial_complete(iteration, trials, trial)

    on_trial_recover = on_trial_error

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._stopping.is_set() and not self._training


def train_packs(
    orders: Orders,
    packs: Sequence[list[Trial]],
    slots: int,
    scratch: Path,
    emit: Callable[[Event], None],
    stopping: threading.Event,
) -> None:
    for start in range(0, len(packs), WAVE):
        if not stopping.is_set():
            wave = list(packs[start : start + WAVE])
            trainable = tune.with_parameters(PackTrainable, orders=orders, packs=wave)
            relay = Relay(emit, stopping, lambda config: wave[config["pack"]])  # noqa: B023
            fit(
                trainable,
                orders,
                relay,
                scratch,
                slots,
                search_alg=InOrder(len(wave), stopping),
                scheduler=FillEverySlot(slots),
                num_samples=len(wave),
            )


def fit(
    trainable: Any, orders: Orders, relay: Relay, scratch: Path, slots: int, **tuning: Any
) -> None:
    # Tune keeps one trial pending unless told otherwise, which would leave free workers idle.
    default_environment(TUNE_SETTINGS | {"TUNE_MAX_PENDING_TRIALS_PG": str(slots + 3)})
    bundle = {"CPU": orders.demand.cpus, "GPU": orders.demand.gpu}
    if orders.demand.workers > 1:  # Ray Train reserves the workers; the trial only watches them
        bundle, tuning = {"memory": 1e6}, {"max_concurrent_trials": max(slots, 1)} | tuning
    tune.Tuner(
        tune.with_resources(trainable, tune.PlacementGroupFactory([bundle])),
        tune_config=tune.TuneConfig(reuse_actors=True, **tuning),
        run_config=tune.RunConfig(
            storage_path=str(scratch / "tune"),
            callbacks=[relay],
            stop=relay,
            failure_config=tune.FailureConfig(max_failures=3),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    ).fit()
