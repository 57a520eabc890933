"""The `metrics` of a spec."""

from dataclasses import replace

from hfsweep.datasets.component import find
from hfsweep.metrics import Metric
from hfsweep.orchestrator.spec.data import Column
from hfsweep.orchestrator.spec.item import Item

LABEL_FREE = ("reconstruction", "hfs", "kl", "active_units")


def metrics_for(columns: list[Column], item: Item | None) -> tuple[Metric, ...]:
    """A dataset gets those of the metrics that it has the factors for."""
    fewest = min(columns, key=lambda column: len(column.source.describe().space.names))
    factors = len(fewest.source.describe().space.names)
    if item is None:
        return tuple(find(Metric, name)() for name in ("dci", *LABEL_FREE * (factors < 2)))
    metrics = read_metrics(item)
    if all(metric.min_factors > factors for metric in metrics):
        raise item.error(
            f"{fewest.dataset} has {factors} factors; add one of {', '.join(LABEL_FREE)}"
        )
    return metrics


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
                raise settings.error(f"{name} is given twice")
    if not metrics:
        raise item.error("name at least one metric")
    return tuple(metrics.values())
