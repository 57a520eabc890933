"""What is asked of a trial's weights, and the key under which the answer is stored."""

from typing import NamedTuple

from hfsweep.core.hashing import digest
from hfsweep.datasets import Correlation, Source
from hfsweep.metrics.base import Metric
from hfsweep.orchestrator.spec.manifest import Request


class Measure(NamedTuple):
    """A metric on a distribution."""

    metric: Metric
    distribution: Correlation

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
        return Request(step, evaluation, metric.short_name(), digest(parts))
