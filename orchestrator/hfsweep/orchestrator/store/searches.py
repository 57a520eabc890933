"""A search's record: a small file for each configuration, and no pickle."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from hfsweep.orchestrator.store.folder import Damaged, Folder


@dataclass(frozen=True)
class Attempt:
    number: int
    settings: dict[str, Any]
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    scores: dict[str, float] = field(default_factory=dict)  # by step; a statistic of its seeds
    trials: list[str] = field(default_factory=list)
    score: str = ""  # its name
    sign: int = 0  # -1 if lower is better

    @property
    def step(self) -> int:
        return max(map(int, self.scores), default=0)

    @property
    def last_score(self) -> float | None:
        return self.scores.get(str(self.step))


class SearchRecord:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def attempts(self, budget: int | None = None) -> list[Attempt]:
        """One whose file is damaged counts as not made."""
        names, found = self._folder.names(), []
        numbers = sorted(
            int(name.removesuffix(".json")) for name in names if name.endswith(".json")
        )
        for number in numbers:
            if budget is None or number < budget:
                with suppress(Damaged):
                    found.append(self._folder.parse(f"{number}.json", _attempt))
        return found

    def left(self, budget: int) -> int:
        return budget - sum(attempt.state != "running" for attempt in self.attempts(budget))

    def save(self, attempt: Attempt) -> None:
        self._folder.write_json(f"{attempt.number}.json", asdict(attempt))

    def remove(self) -> None:
        self._folder.remove_all()


def _attempt(content: bytes) -> Attempt:
    return Attempt(**json.loads(content))
