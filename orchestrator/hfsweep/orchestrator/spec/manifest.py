"""A sweep as plain data. Reports, MLflow and housekeeping need neither its YAML file nor its code."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from hfsweep.datasets import Correlation
from hfsweep.orchestrator.spec.contest import Cell, Contest
from hfsweep.orchestrator.spec.sections import Reporting


class Request(NamedTuple):
    """One result of a metric that is wanted of a trial."""

    step: int
    evaluation: str  # the distribution's label
    metric: str
    key: str


class Target(NamedTuple):
    """What is wanted of a trial. A search wants it trained `until` a step before its last."""

    steps: int
    until: int
    requests: tuple[Request, ...]


@dataclass(frozen=True)
class RecipeEntry:
    trials: tuple[str, ...]  # an id for each seed
    parameters: dict[str, Any]
    target: Target
    seeds: tuple[int, ...] = ()  # where they are not the sweep's

    @property
    def is_trained(self) -> bool:
        return self.target.steps > 0


@dataclass(frozen=True)
class ArmEntry:
    dataset: str
    correlation: str
    method: str
    recipe: str
    configuration: str  # the settings that tell it from its method's others
    edges: tuple[str, ...] = ()  # those in which it lies at the edge of its grid

    @property
    def cell(self) -> Cell:
        return self.dataset, self.correlation, self.method


@dataclass(frozen=True)
class ColumnEntry:
    dataset: str
    correlation: str
    training: Correlation
    evaluations: dict[str, Correlation]  # the table shows the first


@dataclass(frozen=True)
class DatasetEntry:
    record: dict[str, Any]
    kind: str
    id: str
    near_repeats: bool = False  # between its rows to fit and to test on


@dataclass(frozen=True)
class MetricEntry:
    record: dict[str, Any]
    fractions: bool
    lower_is_better: bool
    min_factors: int
    needs_test: bool
    compares: bool  # it has further scores, from all seeds together
    summary: str = ""  # a plug-in's docstring


@dataclass(frozen=True)
class SearchEntry:
    cell: Cell
    id: str
    budget: int
    finalists: int


@dataclass(frozen=True)
class Manifest:
    name: str
    spec: str  # as YAML, with `extends` and `--set` applied
    seeds: tuple[int, ...]
    arms: tuple[ArmEntry, ...]
    recipes: dict[str, RecipeEntry]
    columns: tuple[ColumnEntry, ...]
    datasets: dict[str, DatasetEntry]
    metrics: dict[str, MetricEntry]
    searches: tuple[SearchEntry, ...]
    report: Reporting
    plugins: str  # the id of their snapshot
    plugin_files: dict[str, str]  # a hash of each one's meaning
    provenance: dict[str, Any]  # when it ran, with which versions, from which git commit
    trusted: bool = True  # an imported sweep's plug-ins do not run until the user says so
    cautions: tuple[str, ...] = ()
    contests: tuple[Contest, ...] = ()
    former_defaults: tuple[str, ...] | None = None  # None if it ran under the former ones

    @cached_property
    def trials(self) -> dict[str, tuple[str, int]]:
        """By id: its recipe and seed, seed after seed."""
        seeded = [
            (turn, trial_id, (recipe_id, seed))
            for recipe_id, recipe in self.recipes.items()
            for turn, (trial_id, seed) in enumerate(
                zip(recipe.trials, recipe.seeds or self.seeds, strict=True)
            )
        ]
        return {trial_id: of for _, trial_id, of in sorted(seeded, key=lambda each: each[0])}

    @cached_property
    def targets(self) -> dict[str, Target]:
        return {key: self.recipes[recipe].target for key, (recipe, _) in self.trials.items()}

    @cached_property
    def arms_of(self) -> dict[str, list[ArmEntry]]:
        """By recipe id: one recipe may serve several methods."""
        arms = defaultdict(list)
        for arm in self.arms:
            arms[arm.recipe].append(arm)
        return dict(arms)

    @cached_property
    def contest_of(self) -> dict[Cell, Contest]:
        return {contest.cell: contest for contest in self.contests}

    def trials_of(self, arm: ArmEntry) -> dict[int, str]:
        """The ids of an arm's trials, by seed. Its recipe may have further seeds in another cell."""
        recipe = self.recipes[arm.recipe]
        trials = dict(zip(recipe.seeds or self.seeds, recipe.trials, strict=True))
        if contest := self.contest_of.get(arm.cell):
            return {seed: trials[seed] for seed in contest.seeds[arm.recipe]}
        return {seed: key for seed, key in trials.items() if not self.is_tuning_seed(seed, arm)}

    def is_tuning_seed(self, seed: int, arm: ArmEntry) -> bool:
        return seed not in self.seeds and any(
            each.cell in self.contest_of for each in self.arms_of[arm.recipe]
        )

    def arms_served_by(self, trial_id: str) -> list[ArmEntry]:
        recipe, seed = self.trials[trial_id]
        return [arm for arm in self.arms_of[recipe] if seed in self.trials_of(arm)]

    def column(self, dataset: str, correlation: str) -> ColumnEntry:
        return next(c for c in self.columns if (c.dataset, c.correlation) == (dataset, correlation))
