"""A metric of one's own."""

from hfsweep.metrics import Metric, Representation, Result
from hfsweep.metrics.representation import standardized


class BestCorrelation(Metric):
    """For each factor its strongest correlation with a latent, averaged."""

    needs_test = False

    def compute(self, data: Representation) -> Result:
        correlations = standardized(data.codes).T @ standardized(data.factors) / len(data.codes)
        return Result({"best_correlation": abs(correlations).max(0).mean()})
