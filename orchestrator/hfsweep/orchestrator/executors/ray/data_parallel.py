"""A pack trained data-parallel by Ray Train's workers, on the usual training loop."""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist
from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer
from ray.util.queue import Queue

from hfsweep.orchestrator.executors.ray.remote import Parcel
from hfsweep.orchestrator.planning.tasks import Task
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.work.tasks import Fatal, Update
from hfsweep.orchestrator.work.worker import perform, trainer_for
from hfsweep.trainer.process import tune_process


def train(task: Parcel[Task]) -> Iterator[Update | Fatal]:
    events, resources = Queue(actor_options={"num_cpus": 0}), task.config.resources
    with ThreadPoolExecutor(1) as thread, tempfile.TemporaryDirectory() as unused:
        trainer = TorchTrainer(
            _worker,
            train_loop_config={"task": task, "events": events},
            scaling_config=ScalingConfig(
                num_workers=resources.workers,
                use_gpu=bool(resources.gpu),
                resources_per_worker={"CPU": resources.cpus, "GPU": resources.gpu or 0},
            ),
            run_config=RunConfig(storage_path=unused),  # checkpoints go to our store
        )
        fitting = thread.submit(trainer.fit)
        while not fitting.done() or not events.empty():
            time.sleep(0.5)
            yield from events.get_nowait_batch(events.size())
        events.shutdown()
        fitting.result()


def _worker(given: dict[str, Any]) -> None:
    task: Parcel[Task] = given["task"]
    config, leader = task.config, dist.get_rank() == 0
    tune_process(config.resources.cpus)
    on_host = dist.new_group(backend="gloo")  # so that asking the time never waits for a GPU

    def as_the_leader_sees(look: Callable[[], float]) -> float:
        """All must pause, save and stop at the same step."""
        value = torch.tensor(look() if leader else 0, dtype=torch.float64)
        dist.all_reduce(value, group=on_host)
        return value.item()

    trainer = replace(
        trainer_for(config),
        store=Store(config.store, leader, config.store.permit),  # the leader writes for them all
        stopping=lambda: bool(as_the_leader_sees(config.is_withdrawn)),
        clock=lambda: as_the_leader_sees(time.monotonic),
        data_parallel=True,
    )
    for event in perform(trainer, task.open()):
        if leader:
            given["events"].put(event)
