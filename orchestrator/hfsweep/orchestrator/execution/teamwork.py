"""A pack trained data-parallel by Ray Train's workers, on the usual training loop."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import torch.distributed as dist
from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer
from ray.util.queue import Queue

from hfsweep.orchestrator.execution.training import Trainer
from hfsweep.orchestrator.execution.worker import Event, Orders, train_here
from hfsweep.orchestrator.store.files import Unwritable
from hfsweep.orchestrator.store.store import Store
from hfsweep.trainer import Trial


def train_as_team(orders: Orders, trials: Sequence[Trial]) -> Iterator[Event]:
    events, demand = Queue(actor_options={"num_cpus": 0}), orders.demand
    with ThreadPoolExecutor(1) as thread, tempfile.TemporaryDirectory() as unused:
        trainer = TorchTrainer(
            _member,
            train_loop_config={"orders": orders, "trials": trials, "events": events},
            scaling_config=ScalingConfig(
                num_workers=demand.workers,
                use_gpu=bool(demand.gpu),
                resources_per_worker={"CPU": demand.cpus, "GPU": demand.gpu},
            ),
            run_config=RunConfig(storage_path=unused),  # checkpoints go to our store
        )
        fitting = thread.submit(trainer.fit)
        while not fitting.done() or not events.empty():
            time.sleep(0.5)
            yield from events.get_nowait_batch(events.size())
        events.shutdown()
        fitting.result()


def _member(config: dict[str, Any]) -> None:
    orders: Orders = config["orders"]
    leader, store = dist.get_rank() == 0, Store(orders.store.location)
    if not leader:
        store.files = Unwritable(store.files)
    on_host = dist.new_group(backend="gloo")  # so that asking the time never waits for a GPU

    def as_the_leader_sees(look: Callable[[], float]) -> float:
        """All must pause, save and stop at the same step."""
        value = torch.tensor(look() if leader else 0, dtype=torch.float64)
        dist.all_reduce(value, group=on_host)
        return value.item()

    trainer = Trainer(
        store,
        checkpoint_seconds=orders.checkpoint_seconds,
        stopping=lambda: bool(as_the_leader_sees(orders.withdrawn)),
        clock=lambda: as_the_leader_sees(time.monotonic),
        as_team=True,
    )
    for event in train_here(trainer, orders.demand, config["trials"]):
        if leader:
            config["events"].put(event)
