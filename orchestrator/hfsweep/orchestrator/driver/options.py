"""How a sweep is run. None of it changes a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RunOptions:
    in_process: bool = False
    retry_failed: bool = False
    verbose: bool = False
