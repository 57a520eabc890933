"""A spec, resolved once, as plain data. The store keeps this same value, so reports, MLflow and
housekeeping need neither the YAML file nor its data and code. What a run learns is never in here."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from hfsweep.datasets import Correlation
from hfsweep.orchestrator.spec.settings import Reporting, Tuning


class Cell(NamedTuple):
    """Of the table."""

    dataset: str
    correlation: str
    method: str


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

    def joined(self, other: "Target") -> "Target":
        requests = tuple(dict.fromkeys([*self.requests, *other.requests]))
        return Target(self.steps, max(self.until, other.until), requests)


@dataclass(frozen=True)
class Candidate:
    """One configuration of a method."""

    recipe: str  # its id
    parameters: dict[str, Any]
    steps: int | None  # None if it is fitted, and not trained
    requests: tuple[Request, ...]
    label: str = ""  # the settings that tell it from its method's others
    edges: tuple[str, ...] = ()  # those in which nothing beyond it may be tried
    place: dict[str, int] = field(default_factory=dict)  # in a growing grid: rungs from its centre
    search: str = ""  # the id of the search that proposed it
    trials: dict[int, str] = field(default_factory=dict)  # ids that do not follow from `recipe`

    @property
    def is_trained(self) -> bool:
        return self.steps is not None

    @property
    def last_step(self) -> int:
        """Under which its final weights and scores are kept."""
        return self.steps or 0

    @property
    def target(self) -> Target:
        return Target(self.last_step, self.last_step, self.requests)


@dataclass(frozen=True)
class SearchEntry:
    id: str
    budget: int
    finalists: int


@dataclass(frozen=True)
class CellEntry:
    cell: Cell
    seeds: tuple[int, ...]  # that are shown
    candidates: tuple[Candidate, ...]
    searches: tuple[SearchEntry, ...] = ()  # which propose further ones
    # The most tuning seeds that give results of their own. A file of codes has none.
    spare_seeds: int | None = None


@dataclass(frozen=True)
class ColumnEntry:
    dataset: str
    correlation: str
    training: Correlation
    evaluations: dict[str, Correlation]  # the table shows the first
    # The evaluations whose metrics are fitted on the training distribution, each with its total
    # variation from that. Those of any other, and all of earlier releases, are fitted on itself.
    shifts: dict[str, float] = field(default_factory=dict)

    def fit_on(self, evaluation: str) -> str:
        """Empty where the training and the evaluated distribution are the same."""
        if self.evaluations[evaluation] == self.training:
            return ""
        return "training" if evaluation in self.shifts else "evaluated"


@dataclass(frozen=True)
class DatasetEntry:
    record: dict[str, Any]
    kind: str
    id: str
    near_repeats: bool = False  # between its rows to fit and to test on
    folds: int = 0  # on which the shown seeds are tested in turn
    tuning_rows: str = ""  # as a tuning trial's id names them; empty if it has none
    is_own: bool = False  # or measured; not a benchmark
    group: str = ""  # the column whose rows belong together

    @property
    def has_tuning_rows(self) -> bool:
        return bool(self.tuning_rows)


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
class Plan:
    name: str
    spec: str  # as YAML, with `extends` and `--set` applied
    cells: tuple[CellEntry, ...]
    columns: tuple[ColumnEntry, ...]
    datasets: dict[str, DatasetEntry]
    metrics: dict[str, MetricEntry]
    report: Reporting
    tuning: Tuning
    tuned_on: str  # the sweep whose choices it takes over, if any
    plugins: str  # the id of their snapshot
    plugin_files: dict[str, str]  # a hash of each one's meaning
    provenance: dict[str, Any]  # when it was made, with which versions, from which git commit
    trusted: bool = True  # an imported sweep's plug-ins do not run until the user says so
    cautions: tuple[str, ...] = ()  # what in its data may make scores mislead
    defaults: int = 0  # how often the defaults had changed when it was made
    files: dict[str, str] = field(default_factory=dict)  # the user's data: path -> fingerprint

    @cached_property
    def entry_of(self) -> dict[Cell, CellEntry]:
        return {entry.cell: entry for entry in self.cells}

    @property
    def searches(self) -> list[tuple[Cell, SearchEntry]]:
        return [(entry.cell, search) for entry in self.cells for search in entry.searches]

    def column(self, dataset: str, correlation: str) -> ColumnEntry:
        return next(c for c in self.columns if (c.dataset, c.correlation) == (dataset, correlation))

    def shown_evaluation(self, cell: Cell) -> str:
        return next(iter(self.column(cell.dataset, cell.correlation).evaluations))
