"""A search's next configurations, as a function of its record.

Configurations are proposed a generation at a time. All of one are trained to a rung and scored, the
worse are pruned, and the rest go on. So the outcome depends on no worker's speed.
"""

import math
from dataclasses import replace
from statistics import median

import numpy as np

from hfsweep.core.errors import choose
from hfsweep.orchestrator.planning.goals import Goal, states_of
from hfsweep.orchestrator.spec.manifest import Target
from hfsweep.orchestrator.spec.search import Search
from hfsweep.orchestrator.spec.sweep import Arm, Measure, Sweep
from hfsweep.orchestrator.store.searches import Attempt
from hfsweep.orchestrator.store.store import Store
from hfsweep.trainer import Trial


def attempts_left(sweep: Sweep, store: Store) -> int:
    return sum(store.search(s.id).left(s.budget) for s in sweep.searches)


def next_goals(sweep: Sweep, store: Store) -> dict[str, Goal]:
    """Take in what the searches' trials have scored, and give what they need next."""
    goals: dict[str, Goal] = {}
    for search in sweep.searches:
        goals = _advance(search, store) | goals  # a trial that two share serves the first now
    return goals


def examples(search: Search, store: Store) -> list[Goal]:
    """Goals at the ends and the middle of an unfinished search's ranges, to try its plug-ins on."""
    if not store.search(search.id).left(search.budget):
        return []
    points = [search.point_at(share) for share in (0, 0.5, 1)]
    goals = [_goals(search, Attempt(0, point), search.rungs[-1]) for point in points]
    return [next(iter(each.values())) for each in goals]


def _advance(search: Search, store: Store) -> dict[str, Goal]:
    record, budget = store.search(search.id), search.budget
    attempts = record.attempts(budget)
    while True:
        running = [attempt for attempt in attempts if attempt.state == "running"]
        if not running:
            running = _propose(search, attempts)
            attempts += running
            for attempt in running:
                record.save(attempt)
        if not running:
            return {}
        rung = next(rung for rung in search.rungs if any(a.step < rung for a in running))
        due = {a.number: _goals(search, a, rung) for a in running if a.step < rung}
        goals = {trial_id: goal for each in due.values() for trial_id, goal in each.items()}
        if any(s.untrained or s.to_score for s in states_of(goals, store).values()):
            return goals
        judged = [attempt for attempt in running if attempt.number in due]
        for attempt in judged:
            _take_score(search, attempt, due[attempt.number], store)
        _prune(search, judged, attempts, rung)
        for attempt in judged:
            record.save(attempt)


def _propose(search: Search, attempts: list[Attempt]) -> list[Attempt]:
    budget, made = search.budget, {attempt.number for attempt in attempts}
    numbers = [n for n in range(budget) if n not in made][: max(2, round(math.sqrt(budget)))]
    if not numbers:
        return []
    from hfsweep.orchestrator.planning.tpe import suggest  # slow to import

    proposed = []
    for number, settings in zip(numbers, suggest(search, attempts), strict=False):
        trials = [Trial(search.recipe_at(settings), seed).id for seed in search.seeds]
        proposed.append(Attempt(number, settings, trials=trials))
    return proposed


def _goals(search: Search, attempt: Attempt, rung: int) -> dict[str, Goal]:
    recipe = search.recipe_at(attempt.settings)
    kept = {"keep_steps": (*recipe.train.keep_steps, *search.rungs)}
    recipe = replace(recipe, train=recipe.train.model_copy(update=kept))
    measure = Measure(search.metric, search.distribution)
    request = measure.request(rung, "search", recipe.dataset)
    target = Target(recipe.train.steps, rung, (request,))
    trials = [Trial(recipe, seed) for seed in search.seeds]
    return {trial.id: Goal(trial, target, {request.key: measure}) for trial in trials}


def _take_score(search: Search, attempt: Attempt, goals: dict[str, Goal], store: Store) -> None:
    states, values = states_of(goals, store), []
    if any(state.status == "failed" or state.unscorable for state in states.values()):
        attempt.state = "failed"
        return
    for trial_id, goal in goals.items():
        # A trial that another sweep trained may lack this rung's weights; then it passes.
        (request,) = goal.target.requests
        if states[trial_id].scored:
            scores = store.trial(trial_id).score(request)["scores"]
            name = choose("search.score", search.settings.score or next(iter(scores), ""), scores)
            values.append(scores[name])
    attempt.scores[str(request.step)] = median(values) if values else math.nan
    if request.step == search.rungs[-1]:
        attempt.state = "complete"


def _prune(search: Search, judged: list[Attempt], every: list[Attempt], rung: int) -> None:
    """Successive halving, against all that have reached this rung."""
    sign = -1 if search.metric.lower_is_better else 1
    merits = {a.number: sign * a.scores.get(str(rung), math.nan) for a in every}
    known = [merit for merit in merits.values() if not math.isnan(merit)]
    for attempt in judged if known else ():
        cutoff = np.quantile(known, 1 - 1 / search.settings.reduction)
        if attempt.state == "running" and merits[attempt.number] < cutoff:
            attempt.state = "pruned"


def reopen_failed(search: Search, store: Store) -> None:
    record = store.search(search.id)
    for attempt in record.attempts(search.budget):
        if attempt.state == "failed":
            rung = next(rung for rung in search.rungs if rung > attempt.step)
            for trial_id, state in states_of(_goals(search, attempt, rung), store).items():
                store.trial(trial_id).forget_failures(state)
            record.save(replace(attempt, state="running"))


def with_finalists(sweep: Sweep, store: Store) -> Sweep:
    """The sweep with each finished search's best configurations among its own."""
    arms = []
    for search in sweep.searches:
        record, settings = store.search(search.id), search.settings
        if not record.left(search.budget):
            sign = 1 if search.metric.lower_is_better else -1
            complete = [a for a in record.attempts(settings.budget) if a.state == "complete"]
            complete.sort(key=lambda attempt: sign * (attempt.last_score or 0))
            recipes = {(recipe := search.recipe_at(a.settings)).id: recipe for a in complete}
            arms += [
                Arm(*search.cell, each) for each in list(recipes.values())[: settings.finalists]
            ]
    distinct = {(a.dataset, a.correlation, a.method, a.recipe.id): a for a in (*sweep.arms, *arms)}
    return replace(sweep, arms=tuple(distinct.values())) if arms else sweep
