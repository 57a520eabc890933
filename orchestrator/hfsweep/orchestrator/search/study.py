"""A search's study in the store: a small file for each configuration, and no pickle."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from hfsweep.orchestrator.spec.search import Search
from hfsweep.orchestrator.spec.sweep import Arm, Sweep
from hfsweep.orchestrator.store.store import FAILED, Store
from hfsweep.trainer import Trial


@dataclass
class Attempt:
    number: int
    settings: dict[str, Any]
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    scores: dict[str, float] = field(default_factory=dict)  # by step; the median over its seeds

    @property
    def last_score(self) -> float | None:
        return self.scores[max(self.scores, key=int)] if self.scores else None

    def write(self, store: Store, search: Search) -> None:
        store.search(search.id).write_json(f"{self.number}.json", asdict(self))


def read_attempts(store: Store, search: Search) -> list[Attempt]:
    folder = store.search(search.id)
    numbers = sorted(
        int(name.removesuffix(".json")) for name in folder.names() if name.endswith(".json")
    )
    return [Attempt(**folder.read_json(f"{n}.json")) for n in numbers if n < search.settings.budget]


def attempts_left(store: Store, search: Search) -> int:
    return search.settings.budget - sum(a.state != "running" for a in read_attempts(store, search))


def reopen_failed(store: Store, search: Search) -> None:
    for attempt in read_attempts(store, search):
        if attempt.state == "failed":
            for seed in search.seeds:
                folder = store.trial(Trial(search.recipe_at(attempt.settings), seed).id)
                folder.remove(
                    FAILED, *(name for name in folder.names() if name.startswith("unscored-"))
                )
            replace(attempt, state="running").write(store, search)


def with_finalists(sweep: Sweep, store: Store) -> Sweep:
    """The sweep with each finished search's best configurations among its own."""
    arms = []
    for search in sweep.searches:
        if not attempts_left(store, search):
            sign = 1 if search.metric.lower_is_better else -1
            complete = [a for a in read_attempts(store, search) if a.state == "complete"]
            complete.sort(key=lambda attempt: sign * (attempt.last_score or 0))
            recipes = {(recipe := search.recipe_at(a.settings)).id: recipe for a in complete}
            arms += [
                Arm(*search.cell, recipe)
                for recipe in list(recipes.values())[: search.settings.finalists]
            ]
    distinct = {(a.dataset, a.correlation, a.method, a.recipe.id): a for a in (*sweep.arms, *arms)}
    return replace(sweep, arms=tuple(distinct.values())) if arms else sweep
