"""A task, performed in this process."""

import logging
import threading
from collections.abc import Iterator
from logging.handlers import BufferingHandler

from hfsweep.orchestrator.planning.tasks import FitTask, ScoreTask, Task
from hfsweep.orchestrator.work.evaluation import score_trial
from hfsweep.orchestrator.work.faults import fatal_message
from hfsweep.orchestrator.work.tasks import Fatal, Update, WorkerConfig
from hfsweep.orchestrator.work.training import Trainer
from hfsweep.trainer.devices import require_gpu


def trainer_for(config: WorkerConfig) -> Trainer:
    resources = config.resources
    device, seconds = "cuda" if resources.gpu else "cpu", resources.checkpoint_seconds
    return Trainer(config.store, device, seconds, config.is_withdrawn, compile=resources.compile)


def perform(trainer: Trainer, task: Task) -> Iterator[Update | Fatal]:
    """Its warnings become notices. An error that another attempt may not meet is raised."""
    log, warnings, thread = (
        logging.getLogger("hfsweep"),
        BufferingHandler(1000),
        threading.get_ident(),
    )

    def is_notice(record: logging.LogRecord) -> bool:
        record.is_notice = record.levelno >= logging.WARNING and record.thread == thread
        return bool(vars(record)["is_notice"])

    warnings.addFilter(is_notice)
    log.handlers.insert(
        0, warnings
    )  # first, so that the command line can leave these to the driver
    try:
        if isinstance(task, ScoreTask):
            updates = score_trial(trainer.store, task)
        elif isinstance(task, FitTask):
            updates = map(trainer.fit, task.trials)
        else:
            if trainer.device == "cuda":
                require_gpu()
            updates = trainer.train(task.trials, task.until)
        for update in updates:
            yield from (Update(notice=record.getMessage()) for record in warnings.buffer)
            warnings.flush()
            yield update
    except Exception as error:
        if not (message := fatal_message(error)):
            raise
        yield Fatal(message)
    finally:
        log.removeHandler(warnings)
