"""A pool of CPU actors that score trials while others train.

One scorer per node reserves no CPU, so the operating system shares the cores even where packs hold
them all. More are added only on CPUs that no remaining pack can use.
"""

import os
import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import ray

from hfsweep.orchestrator.execution.preflight import on_node
from hfsweep.orchestrator.execution.scoring import score_trial
from hfsweep.orchestrator.execution.training import Update
from hfsweep.orchestrator.execution.worker import Event, Fault, describe_fault
from hfsweep.orchestrator.spec.sweep import Request
from hfsweep.orchestrator.store.store import Store
from hfsweep.trainer import Trial
from hfsweep.trainer.process import tune_process

ATTEMPTS, IDLE_SECONDS = 4, 60
Job = tuple[Trial, Sequence[Request]]


class Scorer:
    def __init__(self) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray leaves all of them visible
        tune_process(1)

    def score(self, store: Store, jobs: Sequence[Job]) -> Fault | None:
        try:
            for trial, requests in jobs:
                score_trial(store, trial, requests)
        except Exception as error:
            return describe_fault(error)
        return None


@dataclass(eq=False)
class Seat:
    actor: Any
    node: str | None  # set where it reserves no CPU
    answer: Any  # None while idle
    jobs: list[Job] = field(default_factory=list)
    since: float = field(default_factory=time.monotonic)


class Scorers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._queue: deque[Job] = deque()
        self._owed: set[str] = set()  # queued or being scored
        self._attempts: Counter[str] = Counter()
        self._seats: list[Seat] = []
        self._at_once = 1  # trials to a call: more when scoring is quick

    def __len__(self) -> int:
        return len(self._owed)

    def add(self, trial: Trial, requests: Sequence[Request]) -> None:
        if trial.id not in self._owed and self._attempts[trial.id] < ATTEMPTS:
            self._attempts[trial.id] += 1
            self._owed.add(trial.id)
            self._queue.append((trial, requests))

    def collect(self, timeout: float) -> list[Event]:
        """Wait up to `timeout` for answers. What stays unscored, the driver adds again."""
        busy = {seat.answer: seat for seat in self._seats if seat.answer}
        if not busy:
            time.sleep(timeout)
            return []
        events: list[Event] = []
        for answer in ray.wait(list(busy), timeout=timeout)[0]:
            seat = busy[answer]
            try:
                fault = ray.get(answer)
            except ray.exceptions.RayError as error:
                fault = Fault(
                    f"A scorer was lost ({type(error).__name__}); another takes over.", False
                )
                self._seats.remove(seat)
            if seat.jobs:
                each = (time.monotonic() - seat.since) / len(seat.jobs)
                self._at_once = max(1, min(32, int(1 / each)))
            ids = [trial.id for trial, _ in seat.jobs]
            self._owed.difference_update(ids)
            events += [*([fault] if isinstance(fault, Fault) else []), Update(changed=ids)]
            seat.answer, seat.jobs, seat.since = None, [], time.monotonic()
        return events

    def dispatch(self, nodes: Sequence[str], spare_cpus: int) -> None:
        for seat in [seat for seat in self._seats if not seat.answer]:
            if self._queue:
                seat.jobs = [
                    self._queue.popleft() for _ in range(min(self._at_once, len(self._queue)))
                ]
                seat.answer = seat.actor.score.remote(self._store, seat.jobs)
                seat.since = time.monotonic()
            elif not seat.node and time.monotonic() - seat.since > IDLE_SECONDS:
                self._dismiss(seat)
        if len(self._queue) > sum(not seat.jobs for seat in self._seats):
            node = next(iter(set(nodes) - {seat.node for seat in self._seats}), None)
            if node or len(self._seats) < spare_cpus:
                options = on_node(node, soft=True) if node else {"num_cpus": 1}
                actor: Any = ray.remote(Scorer).options(**options).remote()
                self._seats.append(Seat(actor, node, actor.__ray_ready__.remote()))

    def close(self) -> None:
        for seat in list(self._seats):
            self._dismiss(seat)
        self._queue.clear()
        self._owed.clear()

    def _dismiss(self, seat: Seat) -> None:
        ray.kill(seat.actor)
        self._seats.remove(seat)
