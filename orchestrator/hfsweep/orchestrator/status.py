"""A sweep's progress as its driver last wrote it down. Reading it needs neither spec nor torch."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from urllib.parse import unquote

from hfsweep.datasets import InputError
from hfsweep.orchestrator.store.lease import holders
from hfsweep.orchestrator.store.store import Folder, Store

STATUS = "status.json"
TOKEN = "running-"  # driver and workers go on only while their file of this name is there


@dataclass(frozen=True)
class Snapshot:
    sweep: str
    trials: int
    done: int
    running: int
    scoring: int  # trained, and waiting for scores
    failed: int
    waiting: int
    to_search: int  # configurations
    steps_left: int
    steps_per_second: float
    failures: dict[str, str]  # trial id -> reason, of failed trials and failed metrics
    driver: str | None = None
    time: float = field(default_factory=time.time)

    @property
    def seconds_left(self) -> int | None:
        known = self.steps_per_second and self.steps_left
        return round(self.steps_left / self.steps_per_second) if known else None

    @property
    def complete(self) -> bool:
        return self.done == self.trials and not self.failures and not self.to_search

    def line(self, short: bool = False) -> str:
        """`short` fits beside a bar on a narrow terminal."""
        counts = {name: getattr(self, name) for name in ("running", "scoring", "failed", "waiting")}
        parts = [f"{self.done:,}/{self.trials:,} done"]
        parts += [f"{count:,} {name}" for name, count in counts.items() if count or not short]
        parts += [f"{self.to_search:,} configurations to search"] * bool(self.to_search)
        if self.seconds_left is not None:
            left = timedelta(seconds=self.seconds_left)
            pace = f"{self.steps_per_second:,.0f} model-steps/s, {left} of training left"
            parts.append(f"{left} left" if short else pace)
        return ", ".join(parts)

    def at_rest(self) -> "Snapshot":
        """As it stands once its driver has ended."""
        return replace(self, running=0, waiting=self.waiting + self.running, steps_per_second=0)

    def failure_lines(self, most: int = 10) -> list[str]:
        lines = [
            f"  {trial_id}: {reason}" for trial_id, reason in list(self.failures.items())[:most]
        ]
        hidden = len(self.failures) - most
        return [*lines, f"  and {hidden:,} more; trials.csv has them all"] if hidden > 0 else lines

    def write(self, store: Store) -> None:
        with suppress(OSError):  # the work matters more than its summary
            store.sweep(self.sweep).write_json(STATUS, asdict(self))


def read_status(store: Store, name: str) -> Snapshot | None:
    folder = store.sweep(name)
    if STATUS not in folder.names():
        return None
    snapshot = Snapshot(**folder.read_json(STATUS))
    if driver := next(iter(holders(folder).values()), None):
        return replace(snapshot, driver=driver)
    return snapshot.at_rest()


def withdraw_work(folder: Folder) -> None:
    folder.remove(*(name for name in folder.names() if name.startswith(TOKEN)))


def sweep_names(store: Store) -> list[str]:
    return sorted(unquote(name) for name in store.files.list("sweeps"))


def stop_sweep(store: Store, name: str | None) -> str:
    """Stop the running sweep, and wait until its driver has ended."""
    running = [
        each for each in sweep_names(store) if name in (None, each) and holders(store.sweep(each))
    ]
    if len(running) != 1:
        several = f"several sweeps are running; name one of {', '.join(running)}"
        raise InputError(
            several if running else f"{name or 'no sweep'} is {'not ' * bool(name)}running"
        )
    while holders(folder := store.sweep(running[0])):
        withdraw_work(folder)
        time.sleep(0.5)
    return running[0]
