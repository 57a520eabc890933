"""What a worker is told, and what it answers."""

import errno
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from logging.handlers import BufferingHandler

import torch

from hfsweep.datasets import InputError
from hfsweep.orchestrator.execution.capacity import Demand
from hfsweep.orchestrator.execution.training import Trainer, Update
from hfsweep.orchestrator.store.store import Store
from hfsweep.trainer import Trial
from hfsweep.trainer.process import tune_process


@dataclass(frozen=True)
class Orders:
    """What every worker of a run is told."""

    store: Store
    sweep: str
    token: str  # a file in the sweep's folder; the driver removes it to stop the workers
    demand: Demand
    checkpoint_seconds: float

    def withdrawn(self) -> bool:
        return self.token not in self.store.sweep(self.sweep).names()


@dataclass
class Fault:
    message: str
    fatal: bool  # no retry can help, so the sweep stops


Event = Update | Fault


def describe_fault(error: BaseException) -> Fault:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Fault(f"The disk is full ({error}). Make room and run again.", fatal=True)
    if isinstance(error, InputError):
        return Fault(str(error), fatal=True)
    return Fault(f"{type(error).__name__}: {error}", fatal=False)


def work(orders: Orders, trials: Sequence[Trial]) -> Iterator[Event]:
    if orders.demand.workers > 1:
        from hfsweep.orchestrator.execution.teamwork import train_as_team

        return train_as_team(orders, trials)
    trainer = Trainer(
        orders.store, checkpoint_seconds=orders.checkpoint_seconds, stopping=orders.withdrawn
    )
    return train_here(trainer, orders.demand, trials)


def train_here(trainer: Trainer, demand: Demand, trials: Sequence[Trial]) -> Iterator[Event]:
    """In this process. Its warnings go to the driver."""
    tune_process(demand.cpus)
    log, warnings = logging.getLogger("hfsweep"), BufferingHandler(capacity=1000)
    warnings.setLevel(logging.WARNING)
    log.addHandler(warnings)
    device = "cuda" if demand.gpu and torch.cuda.is_available() else "cpu"
    if demand.gpu and device == "cpu":
        log.warning("Ray gave a pack a GPU that torch cannot use, so it trains on the CPU.")
    try:
        for report in replace(trainer, device=device).train(trials):
            yield from (Update(notice=record.getMessage()) for record in warnings.buffer)
            warnings.flush()
            yield report
    except (OSError, InputError) as error:
        if not (fault := describe_fault(error)).fatal:
            raise
        yield fault
    finally:
        log.removeHandler(warnings)
