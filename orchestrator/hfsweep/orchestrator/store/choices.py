"""What the tuner has chosen in each cell, and the trials that a sweep consists of as a result."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from hfsweep.orchestrator.spec.plan import Candidate, Cell, Plan, Target


@dataclass(frozen=True)
class Ground:
    """On what some candidates were ranked."""

    score: str
    statistic: str
    seeds: Literal["tuning", "shown", "first half", "each", "pilot"]
    on_tuning_rows: bool = False  # on which no shown seed is tested
    without_labels: bool = False
    is_search: bool = False
    trials: tuple[str, ...] = ()  # of a pilot's winner: those on which it was chosen

    @property
    def flatters(self) -> bool:
        """Whether the very scores that are shown did the choosing."""
        return self.seeds in ("shown", "each") and not self.without_labels


class Standing(NamedTuple):
    recipe: str
    value: float | None  # the objective's statistic of the seeds that have a score
    failed: int  # seeds without one


@dataclass(frozen=True)
class Round:
    seeds: tuple[int, ...]  # with those of the earlier rounds
    standings: tuple[Standing, ...]  # the best first
    go_on: int  # so many of them


@dataclass(frozen=True)
class Entrant:
    """A candidate's record."""

    recipe: str
    tuning: dict[int, str]  # trial ids by seed
    shown: dict[int, str]
    stages: dict[int, int] = field(default_factory=dict)  # by seed: the rounds that ended before it


@dataclass(frozen=True)
class Choice:
    cell: Cell
    rule: str
    entrants: tuple[Entrant, ...] = ()
    winners: dict[int, str] = field(default_factory=dict)  # a recipe for each seed in the table
    grounds: tuple[Ground, ...] = ()  # none if there was nothing to choose
    rounds: tuple[Round, ...] = ()
    proposed: tuple[Candidate, ...] = ()  # the finalists of its searches
    tried: int = 0  # candidates, with those that its searches left behind
    is_final: bool = False
    stage: int = 0  # the rounds that have ended, of searches and of smaller grids too
    later: dict[str, int] = field(default_factory=dict)  # trials of coming rounds, by a stand-in

    @property
    def reused(self) -> set[str]:
        """The trials in the table on which a pilot chose."""
        shown = {each.shown.get(seed) for each in self.entrants for seed in self.winners}
        return {key for ground in self.grounds for key in ground.trials if key in shown}

    @property
    def flatters(self) -> bool:
        return bool(self.reused) or any(ground.flatters for ground in self.grounds)


class Former(NamedTuple):
    """A trial that an earlier choice used, and that the plan could still use."""

    cell: Cell
    recipe: str
    search: str
    seed: int
    is_tuning: bool


@dataclass(frozen=True)
class Arm:
    """A candidate in a cell, with the trials that it has reached."""

    cell: Cell
    candidate: Candidate
    entrant: Entrant

    @cached_property
    def trials(self) -> dict[int, str]:
        return self.entrant.tuning | self.entrant.shown

    def is_tuning(self, seed: int) -> bool:
        return seed in self.entrant.tuning


class Use(NamedTuple):
    """Of a trial in a cell."""

    arm: Arm
    seed: int


@dataclass(frozen=True)
class Sweep:
    """A plan, and how far its tuning has come."""

    plan: Plan
    choices: tuple[Choice, ...]
    former: dict[str, Former] = field(default_factory=dict)  # by trial id

    @property
    def name(self) -> str:
        return self.plan.name

    def with_plan(self, **changes: Any) -> "Sweep":
        """For changes that leave its choices as they are, such as another name."""
        return replace(self, plan=replace(self.plan, **changes))

    @cached_property
    def choice_of(self) -> dict[Cell, Choice]:
        return {choice.cell: choice for choice in self.choices}

    @cached_property
    def arms(self) -> list[Arm]:
        arms = []
        for choice in self.choices:
            listed = self.plan.entry_of[choice.cell].candidates
            known = {each.recipe: each for each in (*choice.proposed, *listed)}
            arms += [Arm(choice.cell, known[each.recipe], each) for each in choice.entrants]
        return arms

    @cached_property
    def arms_in(self) -> dict[Cell, list[Arm]]:
        arms: dict[Cell, list[Arm]] = {choice.cell: [] for choice in self.choices}
        for arm in self.arms:
            arms[arm.cell].append(arm)
        return arms

    @cached_property
    def trials(self) -> dict[str, list[Use]]:
        """By id, in the order that soonest gives an interrupted run something to show.

        What is fitted comes first. The others follow seed after seed, and within a seed each cell's
        first candidate is first. One trial may serve several cells.
        """
        uses, counts = defaultdict(list), defaultdict[Cell, int](int)
        places: dict[str, tuple[bool, int, int]] = {}
        for arm in self.arms:
            counts[arm.cell] += 1
            for turn, (seed, trial_id) in enumerate(arm.trials.items()):
                uses[trial_id].append(Use(arm, seed))
                places.setdefault(trial_id, (arm.candidate.is_trained, turn, counts[arm.cell]))
        return {trial_id: uses[trial_id] for trial_id in sorted(places, key=places.__getitem__)}

    @cached_property
    def targets(self) -> dict[str, Target]:
        by_recipe: dict[str, Target] = {}
        for candidate in (arm.candidate for arm in self.arms):
            earlier = by_recipe.get(candidate.recipe, candidate.target)
            by_recipe[candidate.recipe] = earlier.joined(candidate.target)
        return {key: by_recipe[uses[0].arm.candidate.recipe] for key, uses in self.trials.items()}

    @property
    def later(self) -> int:
        """How many trials wait for a round to end, and so are not among `trials`."""
        return sum(sum(choice.later.values()) for choice in self.choices)
