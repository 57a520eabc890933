"""A pool of CPU actors that score trials while others train.

One scorer per node reserves no CPU, so the operating system shares the cores even where packs hold
them all. More are added only on CPUs that no remaining pack can use.
"""

import os
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import ray

from hfsweep.orchestrator.executors.ray.nodes import loss_from, on_node
from hfsweep.orchestrator.executors.ray.remote import Parcel, watched
from hfsweep.orchestrator.planning.tasks import ScoreTask
from hfsweep.orchestrator.work.tasks import Ended, Event, Fatal, WorkerConfig
from hfsweep.trainer.process import tune_process

IDLE_SECONDS, MOST_AT_ONCE = 60, 32
START_SECONDS = 5  # of a scorer; a backlog that is done sooner is not worth another


class ScorerActor:
    def __init__(self) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray leaves all of them visible
        tune_process(1)

    def node(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    def score(self, tasks: Parcel[list[ScoreTask]]) -> list[Event]:
        events = (event for task in tasks.open() for event in watched(tasks.config, task))
        return [event for event in events if isinstance(event, Fatal) or event.notice]


@dataclass(eq=False)
class Scorer:
    actor: Any
    answer: Any  # None while idle; the first is its node's id
    shares: str | None  # the node whose cores it shares, where it reserves no CPU
    node: str | None = None
    tasks: list[ScoreTask] = field(default_factory=list)
    attempt: WorkerConfig | None = None  # at those tasks
    since: float = field(default_factory=time.monotonic)


class ScorerPool:
    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._queue: deque[ScoreTask] = deque()
        self._scorers: list[Scorer] = []
        self._at_once = 1  # tasks to a call: about a second's worth
        self._last_seconds = 0.0  # of one task

    def submit(self, task: ScoreTask) -> None:
        self._queue.append(task)

    def collect(self, timeout: float) -> list[Event]:
        busy = {scorer.answer: scorer for scorer in self._scorers if scorer.answer}
        if not busy:
            time.sleep(timeout)
            return []
        ready, _ = ray.wait(list(busy), timeout=timeout)
        return [event for answer in ready for event in self._take_answer(busy[answer])]

    def _take_answer(self, scorer: Scorer) -> list[Event]:
        tasks, seconds = scorer.tasks, time.monotonic() - scorer.since
        self._config.end_attempt(scorer.attempt)
        try:
            answer = ray.get(scorer.answer)
        except ray.exceptions.RayError as error:
            self._dismiss(scorer)
            hung = len(tasks) == 1 and seconds >= self._config.resources.stall_seconds
            return [Ended(task, loss_from(error, scorer.node, hung)) for task in tasks]
        scorer.answer, scorer.tasks, scorer.since = None, [], time.monotonic()
        if not tasks:
            scorer.node = answer
            return []
        self._last_seconds = seconds / len(tasks)
        self._at_once = max(1, min(MOST_AT_ONCE, int(len(tasks) / seconds)))
        return [*answer, *map(Ended, tasks)]

    def dispatch(self, nodes: Sequence[str], spare_cpus: int) -> None:
        for scorer in [scorer for scorer in self._scorers if not scorer.answer]:
            if self._queue:
                scorer.tasks, scorer.since = self._next_tasks(), time.monotonic()
                scorer.attempt = self._config.for_attempt()
                scorer.answer = scorer.actor.score.remote(Parcel.of(scorer.attempt, scorer.tasks))
            elif not scorer.shares and time.monotonic() - scorer.since > IDLE_SECONDS:
                self._dismiss(scorer)
        if len(self._queue) > sum(not scorer.tasks for scorer in self._scorers):
            node = next(iter(set(nodes) - {scorer.shares for scorer in self._scorers}), None)
            # A cluster without workers starts one only for an actor that asks for a CPU.
            is_behind = len(self._queue) * self._seconds_each >= START_SECONDS * len(self._scorers)
            if node or (is_behind and len(self._scorers) < max(spare_cpus, 1)):
                options = on_node(node, soft=True) if node else {"num_cpus": 1}
                actor: Any = ray.remote(ScorerActor).options(**options).remote()
                self._scorers.append(Scorer(actor, actor.node.remote(), node))

    @property
    def _seconds_each(self) -> float:
        """Judging by the last call, and by those that are taking longer."""
        waited = ((time.monotonic() - s.since) / len(s.tasks) for s in self._scorers if s.tasks)
        return max([self._last_seconds, *waited])

    def _next_tasks(self) -> list[ScoreTask]:
        """A suspect goes alone, so that it takes no other with it."""
        tasks = [self._queue.popleft()]
        while self._queue and len(tasks) < self._at_once:
            if tasks[0].suspect or self._queue[0].suspect:
                break
            tasks.append(self._queue.popleft())
        return tasks

    def close(self) -> None:
        for scorer in list(self._scorers):
            self._dismiss(scorer)

    def _dismiss(self, scorer: Scorer) -> None:
        ray.kill(scorer.actor)
        self._scorers.remove(scorer)
