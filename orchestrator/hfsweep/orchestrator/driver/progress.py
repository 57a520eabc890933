"""The state of every goal, kept current from the workers' updates."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from hfsweep.orchestrator.driver.pace import Pace
from hfsweep.orchestrator.planning.goals import goals_of, later_recipes
from hfsweep.orchestrator.store.status import Status
from hfsweep.orchestrator.store.trials import State
from hfsweep.orchestrator.tuning.tuner import Tuner
from hfsweep.orchestrator.work.tasks import Update
from hfsweep.trainer import Recipe


class Progress:
    def __init__(self, tuner: Tuner) -> None:
        self._tuner, self._pace = tuner, Pace()
        self.running: dict[str, int] = {}  # id -> step
        self.pack_sizes: dict[str, int] = {}  # by the id of each trial that has been handed out
        self._compiling: set[str] = set()
        self._reasons: dict[tuple[str, State], str] = {}
        self.follow()

    def follow(self) -> None:
        """Takes its goals from the tuner's present choices."""
        self.goals, self._later = goals_of(self._tuner), later_recipes(self._tuner)
        self.states = self._tuner.records.states({k: g.target for k, g in self.goals.items()})
        self.to_search = sum(each.left for each in self._tuner.searches.values())

    @property
    def needs_training(self) -> bool:
        may_grow = (
            not self._tuner.sweep.choice_of[entry.cell].is_final
            for entry in self._tuner.spec.plan.cells
            if any(candidate.place for candidate in entry.candidates)
        )
        is_untrained = any(state.untrained for state in self.states.values())
        return bool(is_untrained or self.to_search or self._later or any(may_grow))

    @property
    def needs_work(self) -> bool:
        return self.needs_training or any(state.to_score for state in self.states.values())

    def opening_line(self) -> str:
        searching = f"{self.to_search:,} configurations to search; " if self.to_search else ""
        missing = [self.goals[key].trial.recipe for key, s in self.states.items() if s.untrained]
        to_train = sum(isinstance(recipe, Recipe) for recipe in (*missing, *self._later))
        to_score = (
            len(missing) + len(self._later) + sum(bool(s.to_score) for s in self.states.values())
        )
        return (
            f"{self._tuner.spec.name}: {searching}{len(self.states) + len(self._later):,} trials, "
            f"{to_train:,} to train, {to_score:,} to score."
        )

    def update(self, update: Update) -> None:
        self.refresh(update.changed)
        self.running |= update.steps
        self._compiling -= {*update.steps, *update.changed}
        if update.compiling:
            self._compiling |= update.steps.keys()
        goal = self.goals.get(update.pack[0]) if update.trained else None
        if goal and isinstance(recipe := goal.trial.recipe, Recipe):
            self._pace.record(recipe, len(update.pack), update.trained, update.seconds)

    def refresh(self, trial_ids: Iterable[str]) -> None:
        self._tuner.records.changed(ids := list(trial_ids))
        for trial_id in ids:
            self.running.pop(trial_id, None)
        targets = {key: self.goals[key].target for key in ids if key in self.goals}
        self.states |= self._tuner.records.states(targets)

    def status(self) -> Status:
        counts = Counter[str](state.status for state in self.states.values())
        counts["waiting"] += len(self._later)
        failed = (key for key, s in self.states.items() if s.status == "failed" or s.unscorable)
        status = Status.of(
            self._tuner.spec.name, counts, {k: self._reason(k) for k in failed}, self.to_search
        )
        running = [key for key in self.running if key in self.states and self.states[key].untrained]
        packs = self._packs_left()
        return replace(
            status,
            running=len(running),
            waiting=status.waiting - len(running),
            compiling=len(self._compiling.intersection(running)),
            steps_left=sum(steps for _, steps, _ in packs.values()),
            steps_per_second=self._pace.steps_per_second,
            seconds_left=math.ceil(self._pace.seconds_left(packs)) or None,
        )

    def _reason(self, trial_id: str) -> str:
        if (key := (trial_id, self.states[trial_id])) not in self._reasons:
            self._reasons[key] = self._tuner.records.store.trial(trial_id).failure(key[1])
        return self._reasons[key]

    def _packs_left(self) -> dict[tuple[object, int], tuple[Recipe, int, int]]:
        """By shape and pack size: a recipe, the model-steps left, and the most of any one trial."""
        left = [(r, 0, r.train.steps) for r in self._later if isinstance(r, Recipe)]
        for key, state in self.states.items():
            if state.untrained and isinstance(recipe := self.goals[key].trial.recipe, Recipe):
                steps = self.goals[key].target.until - self.running.get(key, state.step)
                left.append((recipe, self.pack_sizes.get(key, 0), steps))
        usual = {recipe.shape: size for recipe, size, _ in left if size}
        packs: dict[tuple[object, int], tuple[Recipe, int, int]] = {}
        for recipe, size, steps in left:
            pack = recipe.shape, size or usual.get(recipe.shape, 1)
            _, total, most = packs.get(pack, (recipe, 0, 0))
            packs[pack] = recipe, total + steps, max(most, steps)
        return packs
