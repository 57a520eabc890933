"""How far a sweep's contests are, as a function of the scores in the store.

A round is ranked only when all its trials have ended, so the outcome depends on no worker's speed.
Nothing else is recorded, so a run that was killed finds the same rounds again.
"""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from statistics import fmean

from hfsweep.core.errors import InputError, choose
from hfsweep.metrics.base import named_apart
from hfsweep.orchestrator.spec.contest import Contest, Standing
from hfsweep.orchestrator.spec.manifest import Target
from hfsweep.orchestrator.spec.sections import HEADLINE
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.store.store import Damaged, Store
from hfsweep.orchestrator.store.trials import State
from hfsweep.trainer import Trial


def with_rankings(sweep: Sweep, store: Store) -> Sweep:
    """The sweep with each contest taken as far as its trials have been scored."""
    if not sweep.contests:
        return sweep
    contests = {cell: replace(each, rankings=(), score="") for cell, each in sweep.contests.items()}
    going_on = list(contests.values())
    while going_on:
        rounds = [_Round(sweep, contest) for contest in going_on]
        targets = {key: target for each in rounds for key, target in each.targets.items()}
        rank = partial(_Round.ranked, states=store.states(targets), store=store)
        with ThreadPoolExecutor(32 if store.remote else 1) as pool:  # a bucket answers many at once
            ranked = [contest for contest in pool.map(rank, rounds) if contest]
        contests |= {contest.cell: contest for contest in ranked}
        going_on = [contest for contest in ranked if not contest.is_over]
    return replace(sweep, ranked=contests)


class _Round:
    """A contest's current round, and the scores of its trials."""

    def __init__(self, sweep: Sweep, contest: Contest) -> None:
        self._sweep, self._contest, number = sweep, contest, len(contest.rankings)
        self._trials: dict[str, list[str]] = {}  # by recipe id
        self.targets: dict[str, Target] = {}
        for key in contest.entrants(number):
            recipe = sweep.arms_of[key][0].recipe
            self._trials[key] = [Trial(recipe, seed).id for seed in contest.rounds[number].seeds]
            target = Target(recipe.train.steps, recipe.train.steps, sweep.requests[key])
            self.targets |= dict.fromkeys(self._trials[key], target)
        self._owners: dict[str, str] = {}
        self._signs: dict[str, int] = {}  # by the name of each score that was found

    def ranked(self, states: dict[str, State], store: Store) -> Contest | None:
        """The contest after this round, or None if a score that decides it is still to come."""
        if any(states[key].untrained for key in self.targets):
            return None
        try:
            scores = {key: self._scores(ids, states, store) for key, ids in self._trials.items()}
        except (Damaged, FileNotFoundError):  # the run repairs it, and scores it again
            return None
        name, is_first_choice = self._deciding_score()
        for key, ids in self._trials.items():
            for trial_id, found in zip(ids, scores[key], strict=True):
                if states[trial_id].to_score and not (is_first_choice and name in found):
                    return None
        standings = []
        for key, seeds in scores.items():
            values = [each[name] for each in seeds if math.isfinite(each.get(name, math.nan))]
            standings.append(
                Standing(key, fmean(values) if values else None, len(seeds) - len(values))
            )
        # Failures count first, so that luck among the survivors cannot win.
        standings.sort(key=lambda each: (each.failed, -self._signs.get(name, 1) * (each.mean or 0)))
        return self._contest.after(standings, name)

    def _scores(
        self, trial_ids: Sequence[str], states: dict[str, State], store: Store
    ) -> list[dict[str, float]]:
        """Of one configuration's seeds, at the last step and on the distribution that the table shows."""
        target, scores = self.targets[trial_ids[0]], {key: dict[str, float]() for key in trial_ids}
        shown = target.steps, next(iter(self._sweep.evaluations[self._contest.cell[:2]]))
        for request in (r for r in target.requests if (r.step, r.evaluation) == shown):
            metric = self._sweep.measures[request.key].metric
            scored = [key for key in trial_ids if request in states[key].scored]
            files = [store.trial(key).score(request) for key in scored]
            is_whole = not any(request in states[key].to_score for key in trial_ids)
            details = [file["details"] for file in files]
            compared = metric.compare(details) if files and is_whole else [{} for _ in files]
            for key, file, more in zip(scored, files, compared, strict=True):
                found = named_apart(request.metric, file["scores"] | more, self._owners)
                scores[key] |= found
                self._signs |= dict.fromkeys(found, -1 if metric.lower_is_better else 1)
        return list(scores.values())

    def _deciding_score(self) -> tuple[str, bool]:
        """The table's first score, or else the next that the cell has; and whether it is the first."""
        for at, wanted in enumerate([*self._sweep.report.scores, HEADLINE]):
            with suppress(InputError):
                return choose("score", wanted, self._signs), at == 0
        return next(iter(self._signs), ""), False
