"""Running a search. A Tune trial is one configuration, and scores itself at each rung."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler

from hfsweep.datasets.errors import InputError, choose
from hfsweep.orchestrator.execution.scoring import score_trial
from hfsweep.orchestrator.execution.training import Update
from hfsweep.orchestrator.execution.tuning import Relay, fit
from hfsweep.orchestrator.execution.worker import Event, Fault, Orders, work
from hfsweep.orchestrator.search.searcher import StoredSearch
from hfsweep.orchestrator.spec.search import Search
from hfsweep.orchestrator.spec.sweep import Request
from hfsweep.orchestrator.store.store import FAILED, score_file, unscored_file, weights_file
from hfsweep.trainer import Recipe, Trial

Result = dict[str, Any]


class Climb(tune.Trainable):
    def setup(  # type: ignore[override]
        self,
        config: dict[str, Any],
        orders: Orders,
        rungs: list[Request],
        seeds: range,
        score: str | None,
    ) -> None:
        self._orders, self._rungs, self._seeds, self._score = orders, rungs, seeds, score
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._results = self._climb(new_config["recipe"])
        return True

    def step(self) -> Result:
        return next(self._results, {"done": True})

    def _climb(self, recipe: Recipe) -> Iterator[Result]:
        kept = (*recipe.train.keep_steps, *(rung.step for rung in self._rungs))
        recipe = replace(recipe, train=recipe.train.model_copy(update={"keep_steps": kept}))
        trials, rungs = [Trial(recipe, seed) for seed in self._seeds], list(self._rungs)
        folders = [self._orders.store.trial(trial.id) for trial in trials]
        for event in chain([Update()], work(self._orders, trials), [Update()]):
            # The driver follows the spec's own trials, so it is told the pace alone.
            pace = replace(event, steps={}, changed=[]) if isinstance(event, Update) else event
            yield {"events": [pace]}
            names = [folder.names() for folder in folders]
            if any(FAILED in each for each in names):
                yield {"failed": True, "done": True}
            for rung in [r for r in rungs if all(weights_file(r.step) in each for each in names)]:
                rungs = rungs[rungs.index(rung) + 1 :]
                yield {"done": not rungs} | self._scored(trials, rung)

    def _scored(self, trials: list[Trial], rung: Request) -> Result:
        store, file, values = self._orders.store, score_file(rung.step, rung.key), []
        for trial in trials:
            if file not in (folder := store.trial(trial.id)).names():
                score_trial(store, trial, [rung])
            if unscored_file(rung.step, rung.key) in folder.names():
                return {"failed": True, "done": True}
            scores = folder.read_json(file)["scores"]
            try:
                name = choose("search.score", self._score or next(iter(scores), ""), scores)
            except InputError as error:
                return {"events": [Fault(str(error), fatal=True)], "done": True}
            values.append(scores[name])
        return {"step": rung.step, "score": median(values)}


def run_search(
    orders: Orders,
    search: Search,
    slots: int,
    scratch: Path,
    emit: Callable[[Event], None],
    stopping: threading.Event,
) -> None:
    searcher = StoredSearch(search, orders.store, stopping)
    steps = search.rungs
    settings = search.settings
    scheduler: Any = None
    if len(steps) > 1:
        scheduler = ASHAScheduler(
            "step", "score", searcher.mode_name, steps[-1], steps[0], settings.reduction
        )
        for attempt in searcher.settled:  # the rungs as they were before an interruption
            earlier = SimpleNamespace(trial_id=f"earlier-{attempt.number}")
            scheduler.on_trial_add(None, earlier)
            for step, score in attempt.scores.items():
                scheduler.on_trial_result(None, earlier, {"step": int(step), "score": score})
    data = search.example.dataset.describe()
    rungs = [Request.of(step, "search", search.distribution, search.metric, data) for step in steps]
    trainable = tune.with_parameters(
        Climb, orders=orders, rungs=rungs, seeds=search.seeds, score=settings.score
    )
    # Each suggestion should know of most that came before it.
    at_once = max(1, min(slots, settings.budget // 4))
    tuning = {"search_alg": searcher, "scheduler": scheduler, "max_concurrent_trials": at_once}
    fit(
        trainable,
        orders,
        Relay(emit, stopping),
        scratch,
        slots,
        num_samples=settings.budget,
        **tuning,
    )
