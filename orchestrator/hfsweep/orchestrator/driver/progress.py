"""The state of every goal, kept current from the workers' updates."""

from collections import Counter
from collections.abc import Iterable, Sequence

from hfsweep.orchestrator.driver.pace import Pace
from hfsweep.orchestrator.planning.goals import Goals, states_of
from hfsweep.orchestrator.store.status import Status
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.trials import State
from hfsweep.orchestrator.work.tasks import Update
from hfsweep.trainer import Recipe


class Progress:
    def __init__(
        self,
        name: str,
        goals: Goals,
        store: Store,
        to_search: int,
        pace: Pace,
        later: Sequence[Recipe] = (),
    ) -> None:
        """`later` stands for the trials of rounds that have not begun."""
        self._later = later
        self._name, self.goals, self._store, self.to_search = name, goals, store, to_search
        self.states: dict[str, State] = {}
        self.running: dict[str, int] = {}  # id -> step
        self._counts: Counter[str] = Counter()
        self._reasons: dict[str, str] = {}
        self._steps_left = sum(recipe.train.steps for recipe in later)
        self._pace, self._compiling = pace, set[str]()
        self.pack_sizes: dict[str, int] = {}  # by the id of each trial that has been handed out
        for trial_id, state in states_of(goals, store).items():
            self._set(trial_id, state)

    @property
    def untrained(self) -> int:
        return self._counts["waiting"] + self._counts["started"]

    @property
    def unscored(self) -> int:
        return self._counts["trained"]

    @property
    def needs_training(self) -> bool:
        return bool(self.untrained or self.to_search or self._later)

    def opening_line(self) -> str:
        searching = f"{self.to_search:,} configurations to search; " if self.to_search else ""
        to_train = sum(
            s.untrained and self.goals[k].target.steps > 0 for k, s in self.states.items()
        )
        to_train += sum(recipe.train.steps > 0 for recipe in self._later)
        later = len(self._later)
        return (
            f"{self._name}: {searching}{len(self.states) + later:,} trials, {to_train:,} to train, "
            f"{self.untrained + self.unscored + later:,} to score."
        )

    def update(self, update: Update) -> None:
        self.refresh(update.changed)
        self.running |= update.steps
        self._compiling -= {*update.steps, *update.changed}
        if update.compiling:
            self._compiling |= update.steps.keys()
        if update.trained:
            recipe = self.goals[update.pack[0]].trial.recipe
            self._pace.record(recipe, len(update.pack), update.trained, update.seconds)

    def refresh(self, trial_ids: Iterable[str]) -> None:
        for trial_id in trial_ids:
            self.running.pop(trial_id, None)
            self._count(trial_id, -1)
            self._set(trial_id, self._store.trial(trial_id).state(self.goals[trial_id].target))

    def _set(self, trial_id: str, state: State) -> None:
        self.states[trial_id] = state
        self._count(trial_id, 1)
        if reason := self._store.trial(trial_id).failure(state):
            self._reasons[trial_id] = reason

    def _count(self, trial_id: str, sign: int) -> None:
        state = self.states[trial_id]
        self._counts[state.status] += sign
        if state.untrained:
            self._steps_left += sign * (self.goals[trial_id].target.until - state.step)

    def status(self) -> Status:
        unsaved = sum(step - self.states[key].step for key, step in self.running.items())
        running = sum(self.states[key].untrained for key in self.running)
        return Status(
            sweep=self._name,
            trials=len(self.states) + len(self._later),
            done=self._counts["done"],
            running=running,
            scoring=self.unscored,
            failed=self._counts["failed"],
            to_search=self.to_search,
            waiting=self.untrained - running + len(self._later),
            steps_left=max(0, self._steps_left - unsaved),
            steps_per_second=self._pace.steps_per_second,
            compiling=len(self._compiling & self.running.keys()),
            seconds_left=round(self._seconds_left()) or None,
            failures=dict(self._reasons),
        )

    def _seconds_left(self) -> float:
        packs: dict[tuple[object, int], tuple[Recipe, int, int]] = {}
        later = Counter(recipe.shape for recipe in self._later)
        left = [(recipe, later[recipe.shape], recipe.train.steps) for recipe in self._later]
        for key, size in self.pack_sizes.items():
            if (state := self.states[key]).untrained:
                goal, step = self.goals[key], self.running.get(key, state.step)
                left.append((goal.trial.recipe, size, goal.target.until - step))
        for recipe, size, steps in left:
            _, total, most = packs.get((recipe.shape, size), (recipe, 0, 0))
            packs[recipe.shape, size] = recipe, total + steps, max(most, steps)
        return self._pace.seconds_left(packs)
