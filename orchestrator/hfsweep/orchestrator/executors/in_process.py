"""A plain loop over tasks, for a debugger, a notebook and quick tests."""

import sys
from bdb import BdbQuit
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from threadpoolctl import threadpool_limits

from hfsweep.orchestrator.executors.base import Executor
from hfsweep.orchestrator.executors.capacity import this_machine, with_gpu_decided
from hfsweep.orchestrator.planning.tasks import ScoreTask, Task
from hfsweep.orchestrator.work import open_data
from hfsweep.orchestrator.work.faults import in_a_line
from hfsweep.orchestrator.work.tasks import Ended, Event, Loss, WorkerConfig
from hfsweep.orchestrator.work.worker import perform, trainer_for
from hfsweep.trainer import Recipe
from hfsweep.trainer.process import tuned_torch


class InProcessExecutor(Executor):
    """Nothing here survives a plug-in that ends the process or hangs."""

    def __init__(self, config: WorkerConfig) -> None:
        resources = with_gpu_decided(config.resources, [this_machine()])
        self._trainer = trainer_for(replace(config, resources=resources))
        self._threads, self.device = resources.cpus, self._trainer.device
        self._share = resources.gpu
        self._waiting: deque[Task] = deque()
        self._events = self._work()

    def slots(self) -> int:
        return 1

    def pack_sizes(self, recipes: Sequence[Recipe], stopped: Callable[[], bool]) -> list[int]:
        with tuned_torch(self._threads):
            return [
                1 if stopped() else self._trainer.pack_size(recipe, self._share)
                for recipe in recipes
            ]

    def submit(self, task: Task) -> None:
        if isinstance(task, ScoreTask):  # first, so that a partial table has numbers
            self._waiting.appendleft(task)
        else:
            self._waiting.append(task)

    def poll(self) -> list[Event]:
        return next(self._events)

    def close(self) -> None:
        self._events.close()

    def _work(self) -> Generator[list[Event], None, None]:
        while True:
            if not self._waiting:
                yield []
                continue
            task, loss = self._waiting.popleft(), None
            try:
                # As many threads as a worker of Ray has, since they decide the rounding.
                with tuned_torch(1 if isinstance(task, ScoreTask) else self._threads):
                    for event in perform(self._trainer, task):
                        yield [event]
            except BdbQuit:
                raise
            except Exception as error:
                loss = Loss("machine", in_a_line(error))
            yield [Ended(task, loss)]


@contextmanager
def in_process(config: WorkerConfig) -> Iterator[Executor]:
    with ExitStack() as stack:
        stack.callback(open_data.forget)  # the caller's process lives on, and its data may move
        stack.enter_context(threadpool_limits(1, "blas"))
        if config.plugins:  # for what they import late
            sys.path.insert(0, folder := config.store.snapshot(config.plugins).folder())
            stack.callback(sys.path.remove, folder)
        yield stack.enter_context(closing(InProcessExecutor(config)))
