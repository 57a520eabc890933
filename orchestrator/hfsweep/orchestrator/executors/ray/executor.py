"""Tune trains the packs, while a pool of actors scores."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from queue import SimpleQueue

from hfsweep.orchestrator.executors.base import Executor
from hfsweep.orchestrator.executors.capacity import count_slots
from hfsweep.orchestrator.executors.ray.nodes import timed_pack_sizes, worker_nodes
from hfsweep.orchestrator.executors.ray.scorers import ScorerPool
from hfsweep.orchestrator.executors.ray.tuner import PackTuner
from hfsweep.orchestrator.planning.tasks import ScoreTask, Task
from hfsweep.orchestrator.work.tasks import Event, WorkerConfig
from hfsweep.trainer import Recipe
from hfsweep.trainer.arithmetic import cpu_pack_size


class RayExecutor(Executor):
    def __init__(self, config: WorkerConfig, scratch: Path) -> None:
        self._config, self._resources = config, config.resources
        self.device = "cuda" if config.resources.gpu else "cpu"
        self._nodes, self._looked_at = worker_nodes(), time.monotonic()
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._scorers = ScorerPool(config)
        self._tuner = PackTuner(config, scratch, self.slots(), self._events.put)

    def slots(self) -> int:
        return count_slots(self._resources, list(self._nodes.values()))

    def pack_sizes(self, recipes: Sequence[Recipe], stopped: Callable[[], bool]) -> list[int]:
        if self.device == "cpu":
            return [cpu_pack_size(recipe) for recipe in recipes]
        return timed_pack_sizes(self._config, recipes, stopped)

    def submit(self, task: Task) -> None:
        if isinstance(task, ScoreTask):
            self._scorers.submit(task)
        else:
            self._tuner.submit(task)

    def poll(self) -> list[Event]:
        if self._tuner.error:
            raise self._tuner.error
        if time.monotonic() - self._looked_at > 1:
            self._nodes, self._looked_at = worker_nodes(), time.monotonic()
        packs = min(self.slots(), self._tuner.unfinished)
        cpus = sum(node["CPU"] for node in self._nodes.values())
        spare = int(cpus) - packs * self._resources.cpus * self._resources.workers
        self._scorers.dispatch(list(self._nodes), spare)
        scored = self._scorers.collect(timeout=0.1)
        return [*scored, *(self._events.get() for _ in range(self._events.qsize()))]

    def close(self) -> None:
        self._scorers.close()
        self._tuner.close()
