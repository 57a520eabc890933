"""Candidates that Optuna proposes, a generation at a time, and prunes at rungs of steps.

Nothing about an attempt depends on a later one, on the budget, or on a worker's speed. So a search
whose budget is raised ends as a fresh one would.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from hfsweep.core.errors import unknown
from hfsweep.orchestrator.spec.plan import Target
from hfsweep.orchestrator.spec.search import Search
from hfsweep.orchestrator.store.records import Records
from hfsweep.orchestrator.store.searches import Attempt
from hfsweep.orchestrator.tuning.objective import Objective, Scoring
from hfsweep.orchestrator.tuning.rules import STATISTICS

SMALLEST_GENERATION = 4


@dataclass(frozen=True)
class Searched:
    """How far a search has come."""

    search: Search
    attempts: list[Attempt]
    changed: list[Attempt]  # those that are not yet so in the store
    rung: int = 0  # the step to which the running attempts are to be trained and scored

    @property
    def due(self) -> list[Attempt]:
        return [each for each in self.attempts if each.state == "running" and each.step < self.rung]

    @property
    def left(self) -> int:
        return self.search.budget - sum(each.state != "running" for each in self.attempts)

    @property
    def stage(self) -> int:
        """It rises with each rung of each generation."""
        generations = len({generation_of(each.number).start for each in self.attempts})
        rungs = self.search.rungs
        return len(rungs) * (generations - 1) + (
            rungs.index(self.rung) if self.rung else len(rungs)
        )

    def ranked(self) -> list[Attempt]:
        complete = (each for each in self.attempts if each.state == "complete")
        return sorted(complete, key=lambda each: -each.sign * (each.last_score or 0))


def generation_of(number: int) -> range:
    numbers = range(SMALLEST_GENERATION)
    while number not in numbers:
        size = max(SMALLEST_GENERATION, round(math.sqrt(numbers.stop)))
        numbers = range(numbers.stop, numbers.stop + size)
    return numbers


def target_at(search: Search, rung: int) -> Target:
    requests = tuple(request._replace(step=rung) for request in search.measures)
    return Target(search.rungs[-1], rung, requests)


def advance(search: Search, records: Records) -> Searched:
    """As far as the scores in the records allow."""
    stored = {each.number: each for each in records.store.search(search.id).attempts(search.budget)}
    sign = -1 if search.metrics[0].lower_is_better else 1  # of one that does not tell its own
    attempts = {number: replace(each, sign=each.sign or sign) for number, each in stored.items()}
    known = dict(attempts)
    while True:
        open_ = (
            n for n in range(search.budget) if n not in attempts or attempts[n].state == "running"
        )
        rung = 0
        if (first := next(open_, None)) is None:
            break
        numbers = [n for n in generation_of(first) if n < search.budget]
        _propose(search, attempts, numbers)
        running = [attempts[n] for n in numbers if attempts[n].state == "running"]
        rung = next(rung for rung in search.rungs if any(each.step < rung for each in running))
        if not _judge(
            search, attempts, [each for each in running if each.step < rung], rung, records
        ):
            break
    every = [attempts[number] for number in sorted(attempts)]
    return Searched(search, every, [each for each in every if each != known.get(each.number)], rung)


def _propose(search: Search, attempts: dict[int, Attempt], numbers: list[int]) -> None:
    for number in (number for number in numbers if number not in attempts):
        from hfsweep.orchestrator.tuning.tpe import suggest  # slow to import

        before = [attempts[n] for n in sorted(attempts) if n < number]
        point = suggest(search, number, before, numbers[0])
        attempts[number] = Attempt(number, point, trials=[t.id for t in search.trials_at(point)])


def _judge(
    search: Search, attempts: dict[int, Attempt], due: list[Attempt], rung: int, records: Records
) -> bool:
    """False if a score is still to come."""
    scorings = {metric.short_name(): Scoring.of(metric) for metric in search.metrics}
    objective = Objective(search.scores, not search.insists, search.evaluation, scorings)
    found = objective.measure([(target_at(search, rung), each.trials) for each in due], records)
    if found.pending.any():
        return False
    # A trial that another sweep trained may lack this rung's weights; then it passes.
    has_failed = np.asarray((np.isnan(found.values) & ~found.discarded).any(1))
    if has_failed.all() and search.settings.score:
        _require_score(search, replace(objective, or_any=True), due, rung, records)
    values = STATISTICS[search.statistic](found.values)
    for each, value, failed in zip(due, values.tolist(), has_failed, strict=True):
        if failed:
            attempts[each.number] = replace(each, state="failed")
            continue
        each = replace(
            each, scores=each.scores | {str(rung): value}, score=found.score, sign=found.sign
        )
        attempts[each.number] = each
        if rung == search.rungs[-1]:
            attempts[each.number] = replace(each, state="complete")
        elif _lags(each, attempts, rung, search.settings.reduction):
            attempts[each.number] = replace(each, state="pruned")
    return True


def _require_score(
    search: Search, objective: Objective, due: list[Attempt], rung: int, records: Records
) -> None:
    """A misspelt score must not look like a search whose trials all failed."""
    found = objective.measure([(target_at(search, rung), each.trials) for each in due], records)
    if found.score != search.scores[0] and not np.isnan(found.values).all():
        raise unknown("search.score", search.scores[0], [found.score])


def _lags(attempt: Attempt, attempts: dict[int, Attempt], rung: int, reduction: int) -> bool:
    """Successive halving, against itself and the earlier ones that have reached this rung."""
    rivals = (each for number, each in attempts.items() if number <= attempt.number)
    merits = [attempt.sign * each.scores.get(str(rung), math.nan) for each in rivals]
    own = attempt.sign * attempt.scores[str(rung)]
    return not math.isnan(own) and bool(own < np.nanquantile(merits, 1 - 1 / reduction))


def reopen_failed(search: Search, records: Records) -> None:
    record = records.store.search(search.id)
    for attempt in record.attempts(search.budget):
        if attempt.state == "failed":
            target = target_at(search, next(rung for rung in search.rungs if rung > attempt.step))
            for trial_id, state in records.states(dict.fromkeys(attempt.trials, target)).items():
                records.store.trial(trial_id).forget_failures(state)
            records.changed(attempt.trials)
            record.save(replace(attempt, state="running"))
