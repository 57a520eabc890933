"""One cell's candidates, taken through its rule's schedule as far as the records allow.

A round is ranked only when all its trials have ended, so the outcome depends on no worker's speed.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hfsweep.orchestrator.spec.plan import Candidate, CellEntry, Plan
from hfsweep.orchestrator.spec.settings import HEADLINE
from hfsweep.orchestrator.store.choices import Choice, Entrant, Ground, Round, Standing
from hfsweep.orchestrator.store.records import Records
from hfsweep.orchestrator.tuning.objective import Measured, Objective, Scoring
from hfsweep.orchestrator.tuning.rules import RULES, STATISTICS, Heat
from hfsweep.trainer.trial import trial_id

Bounds = dict[str, tuple[int, int]]  # the lowest and highest rung of each growing axis


class Contest:
    def __init__(
        self, plan: Plan, entry: CellEntry, scorings: Mapping[str, Scoring], records: Records
    ) -> None:
        self._plan, self._entry, self._records = plan, entry, records
        self._rule = rule = RULES[plan.report.selection].for_cell(entry)
        self._statistic = rule.statistic(plan.report.center)
        self._is_apart = rule.seeds == "tuning"
        self._tuning_rows = plan.datasets[entry.cell.dataset].tuning_rows
        scores = (rule.criterion,) if rule.criterion else (*plan.report.scores, HEADLINE)
        evaluation = plan.shown_evaluation(entry.cell)
        self._objective = Objective(scores, not rule.criterion, evaluation, scorings)
        self._stages: dict[str, dict[int, int]] = {}  # by recipe and seed
        self._stage = 0

    def decide(self, candidates: Sequence[Candidate], stage: int = 0) -> Choice:
        """A grid that grows is decided anew at each size, until its winners lie inside."""
        bounds = {name: (-1, 1) for each in candidates for name in each.place}
        self._stage = stage
        while True:
            inside = _inside(candidates, bounds)
            choice = self._run(inside)
            winners = [each for each in inside if each.recipe in choice.winners.values()]
            wider = _widened(bounds, winners)
            if not choice.is_final or len(_inside(candidates, wider)) == len(inside):
                break
            bounds = wider
        if choice.is_final and winners:
            self._reach(winners[:1] if self._is_apart else inside, self._entry.seeds)
        entrants = tuple(self._entrant(each) for each in candidates if each.recipe in self._stages)
        return replace(choice, entrants=entrants, tried=len(inside), stage=self._stage)

    def waiting(self, candidates: Sequence[Candidate], stage: int) -> Choice:
        """While a search may still bring further candidates."""
        stand_in = {each.recipe: len(self._entry.seeds) for each in candidates[:1]}
        return Choice(self._entry.cell, self._rule.name, later=stand_in, stage=stage)

    def _run(self, candidates: Sequence[Candidate]) -> Choice:
        choice, seeds = Choice(self._entry.cell, self._rule.name, is_final=True), self._entry.seeds
        if len(candidates) < 2:  # the first half of its seeds may be held out all the same
            shown = seeds[self._rule.shown_from(len(seeds)) :]
            return replace(choice, winners={s: each.recipe for s in shown for each in candidates})
        heats = self._rule.schedule(len(candidates), self._entry, self._plan.tuning)
        for number, heat in enumerate(heats):
            self._reach(candidates, heat.seeds)
            found = self._objective.measure(
                [(each.target, [self._id(each, s) for s in heat.seeds]) for each in candidates],
                self._records,
            )
            choice = replace(choice, grounds=(self._ground(found.score),))
            if not self._is_apart:  # then the table shows who leads so far
                picks = self._rule.pick(found.merit, self._statistic).tolist()
                pairs = zip(seeds[len(seeds) - len(picks) :], picks, strict=True)
                winners = {seed: candidates[at].recipe for seed, at in pairs if at >= 0}
                choice = replace(choice, winners=winners)
            if found.pending.any():
                later = self._later(candidates, heats[number:]) if self._is_apart else {}
                return replace(choice, is_final=False, later=later)
            self._stage += 1
            go_on = heats[number + 1].size if heats[number + 1 :] else 1
            candidates, result = self._ranked(candidates, found, heat, go_on)
            choice = replace(choice, rounds=(*choice.rounds, result))
            if not candidates:  # none has a score
                return choice
        if self._is_apart:
            choice = replace(choice, winners=dict.fromkeys(seeds, candidates[0].recipe))
        return choice

    def _ranked(
        self, candidates: Sequence[Candidate], found: Measured, heat: Heat, go_on: int
    ) -> tuple[list[Candidate], Round]:
        """Those that go on, and the round's record."""
        claims = self._rule.claims(found.merit, self._statistic).mean(-1)
        order = np.argsort(-np.nan_to_num(claims, nan=-np.inf), kind="stable").tolist()
        go_on = 0 if np.isnan(claims).all() else go_on
        choosing = found.values[:, : self._rule.shown_from(len(heat.seeds)) or None]
        values, failed = STATISTICS[self._statistic](choosing), np.isnan(choosing).sum(1).tolist()
        standings = tuple(
            Standing(
                candidates[at].recipe,
                None if np.isnan(values[at]) else float(values[at]),
                failed[at],
            )
            for at in order
        )
        return [candidates[at] for at in order[:go_on]], Round(heat.seeds, standings, go_on)

    def _ground(self, score: str) -> Ground:
        on_tuning_rows = self._is_apart and bool(self._tuning_rows)
        return Ground(
            score, self._statistic, self._rule.seeds, on_tuning_rows, bool(self._rule.criterion)
        )

    def _later(self, candidates: Sequence[Candidate], heats: Sequence[Heat]) -> dict[str, int]:
        """Which candidates go on is not known yet, so the first stand in."""
        counts = Counter({candidates[0].recipe: len(self._entry.seeds)})
        for before, coming in pairwise(heats):
            for each in candidates[: coming.size]:
                counts[each.recipe] += len(coming.seeds) - len(before.seeds)
        return dict(counts)

    def _reach(self, candidates: Sequence[Candidate], seeds: Sequence[int]) -> None:
        for each in candidates:
            for seed in seeds:
                self._stages.setdefault(each.recipe, {}).setdefault(seed, self._stage)

    def _id(self, candidate: Candidate, seed: int) -> str:
        tuning_rows = "" if seed in self._entry.seeds else self._tuning_rows
        return candidate.trials.get(seed) or trial_id(candidate.recipe, seed, tuning_rows)

    def _entrant(self, candidate: Candidate) -> Entrant:
        stages, shown = self._stages[candidate.recipe], self._entry.seeds
        return Entrant(
            candidate.recipe,
            tuning={seed: self._id(candidate, seed) for seed in stages if seed not in shown},
            shown={seed: self._id(candidate, seed) for seed in stages if seed in shown},
            stages={seed: stage for seed, stage in stages.items() if stage},
        )


def _inside(candidates: Sequence[Candidate], bounds: Bounds) -> list[Candidate]:
    return [
        each
        for each in candidates
        if all(bounds[name][0] <= rung <= bounds[name][1] for name, rung in each.place.items())
    ]


def _widened(bounds: Bounds, winners: Sequence[Candidate]) -> Bounds:
    wider = dict(bounds)
    for name, rung in (pair for each in winners for pair in each.place.items()):
        wider[name] = min(wider[name][0], rung - 1), max(wider[name][1], rung + 1)
    return wider
