"""The `metrics` of a spec, and the keys under which their results are stored."""

from dataclasses import replace
from typing import NamedTuple

from hfsweep.core.component import find
from hfsweep.core.hashing import digest
from hfsweep.datasets import Correlation, Source
from hfsweep.metrics.base import Metric
from hfsweep.orchestrator.spec.data import Column
from hfsweep.orchestrator.spec.document import Item
from hfsweep.orchestrator.spec.plan import Request
from hfsweep.trainer.fit import AnyRecipe, FitRecipe
from hfsweep.trainer.outside import PCA


class Measure(NamedTuple):
    """A metric on a distribution."""

    metric: Metric
    distribution: Correlation
    fit_on: Correlation | None = None  # by default, that same distribution

    @property
    def fitted(self) -> Correlation:
        """The distribution of the rows that the metric is fitted on, if it fits anything."""
        return self.fit_on if self.fit_on and self.metric.needs_test else self.distribution

    def can_score(self, recipe: AnyRecipe) -> bool:
        if self.metric.needs_model and isinstance(recipe, FitRecipe):
            return self.metric.only_decodes and isinstance(recipe.outside, PCA)
        return recipe.has_posterior or not self.metric.needs_posterior

    def request(self, step: int, evaluation: str, source: Source) -> Request:
        """Its key hashes all that scoring reads beside the weights. The trial's id covers the observations."""
        metric, space = self.metric, source.describe().space
        parts: list[object] = [self.distribution, metric]
        if metric.needs_test:
            parts.append("disjoint pools")
        elif source.describe().training_rows:
            parts.append("test rows")  # the first release took the split's training rows
        if source.fingerprint:
            parts.append(source.fingerprint.labels)
        elif metric.uses_values or (metric.min_factors and space.real):
            parts.append(["", space.unordered if metric.uses_values else ()])  # as released
        if metric.regresses and space.real:
            parts.append("regression")  # earlier scores took a real factor's quantiles for classes
        if left_out := source.testing().left_out:
            parts.append(left_out)
        if self.fitted != self.distribution:
            parts.append(["fitted on", self.fitted])
        return Request(step, evaluation, metric.short_name(), digest(parts))


LABEL_FREE = ("reconstruction", "hfs", "kl", "active_units")
FEWEST_ROWS = 10


def metrics_for(columns: list[Column], item: Item | None) -> tuple[Metric, ...]:
    """A dataset gets those of the metrics that it has the factors for."""
    fewest = min(columns, key=lambda column: len(column.source.describe().space.names))
    factors = len(fewest.source.describe().space.names)
    if item is None:
        is_tiny = all(column.source.describe().rows < FEWEST_ROWS for column in columns)
        names = [] if is_tiny else ["dci"]
        if is_tiny or factors < 2:
            names += LABEL_FREE
        if any(column.defaults.train for column in columns):  # nobody has tuned for this data
            names.append("variance_explained")
        return tuple(find(Metric, name)() for name in names)
    metrics = read_metrics(item)
    for column in columns:
        data = column.source.describe()
        usable = [metric for metric in metrics if metric.applies_to(data.space)]
        if not usable:
            kind = f", {len(data.space.unordered)} in no order" if data.space.unordered else ""
            others = ("dci", "mig") if len(data.space.names) > 1 else LABEL_FREE
            raise item.error(
                f"none of these metrics can score {column.dataset}, which has "
                f"{len(data.space.names)} factors{kind}; add one of {', '.join(others)}."
            )
    return metrics


def check_rows(column: Column, metrics: tuple[Metric, ...]) -> None:
    """What would fail only after training."""
    data = column.source.describe()
    tested = [m.short_name() for m in metrics if m.needs_test and m.applies_to(data.space)]
    if tested and data.rows < FEWEST_ROWS:
        raise column.item.error(
            f"{column.dataset} has {data.rows} rows, and {tested[0]} needs {FEWEST_ROWS} or "
            "more to fit and test on. Use more rows, or choose among the metrics "
            f"{', '.join(LABEL_FREE)}."
        )
    if tested and (shortage := column.source.testing().shortage):
        raise column.item.error(
            f"{tested[0]} cannot be scored on folds of {column.dataset}: {shortage}. Write "
            "`split: false` to train on all rows, and to test on one fixed part of them."
        )


def inapplicable_notes(column: Column, metrics: tuple[Metric, ...]) -> list[str]:
    space = column.source.describe().space
    return [
        f"{metric.short_name()} does not apply, as it needs "
        + (
            "a factor that is a quantity"
            if metric.uses_values
            else f"{metric.min_factors} or more factors"
        )
        for metric in metrics
        if not metric.applies_to(space)
    ]


def read_metrics(item: Item) -> tuple[Metric, ...]:
    metrics: dict[str, Metric] = {}
    for each in item.each():
        named = (
            each.entries()
            if isinstance(each.value, dict)
            else {each.text: replace(each, value=None)}
        )
        for name, settings in named.items():
            with settings.blamed():
                cls = find(Metric, name)
            metric = settings.build(cls)
            if metrics.setdefault(cls.short_name(), metric) != metric:
                raise settings.error(f"{name} is given twice. Remove one of them.")
    if not metrics:
        raise item.error("name at least one metric")
    return tuple(metrics.values())
