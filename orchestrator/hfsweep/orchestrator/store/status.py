"""A sweep's progress as its driver last wrote it down. Reading it needs neither spec nor torch."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta


@dataclass(frozen=True)
class Status:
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
    compiling: int = 0  # of those that are running
    seconds_left: int | None = None  # of training

    @classmethod
    def of(
        cls, sweep: str, counts: Counter[str], failures: Mapping[str, str], to_search: int
    ) -> "Status":
        """With nothing running. `counts` has the number of trials in each state."""
        return cls(
            sweep=sweep,
            trials=counts.total(),
            done=counts["done"],
            running=0,
            scoring=counts["trained"],
            failed=counts["failed"],
            waiting=counts["waiting"] + counts["started"],
            to_search=to_search,
            steps_left=0,
            steps_per_second=0,
            failures=dict(failures),
        )

    @property
    def complete(self) -> bool:
        return self.done == self.trials and not self.failures and not self.to_search

    @property
    def has_work_left(self) -> bool:
        return bool(self.running or self.waiting or self.scoring or self.to_search)

    def line(self, short: bool = False) -> str:
        """`short` fits beside a bar on a narrow terminal."""
        counts = {name: getattr(self, name) for name in ("running", "scoring", "failed", "waiting")}
        parts = [f"{self.done:,}/{self.trials:,} done"]
        parts += [f"{count:,} {name}" for name, count in counts.items() if count or not short]
        if self.compiling:
            parts.append(f"compiling for {self.compiling:,}")
        if self.to_search:
            parts.append(f"{self.to_search:,} configurations to search")
        if self.seconds_left is not None:
            left = timedelta(seconds=self.seconds_left)
            pace = f"{self.steps_per_second:,.0f} model-steps/s, {left} of training left"
            parts.append(f"{left} left" if short else pace)
        return ", ".join(parts)

    def at_rest(self) -> "Status":
        """As it stands once its driver has ended."""
        waiting = self.waiting + self.running
        return replace(
            self, running=0, compiling=0, waiting=waiting, steps_per_second=0, seconds_left=None
        )

    def failure_lines(self, most: int = 10) -> list[str]:
        lines = [
            f"  {trial_id}: {reason}" for trial_id, reason in list(self.failures.items())[:most]
        ]
        hidden = len(self.failures) - most
        return (
            [
                *lines,
                f"  There are {hidden:,} more failures. The report's trials.csv lists them all.",
            ]
            if hidden > 0
            else lines
        )
