"""Scoring a trained trial, on a CPU."""

from collections import defaultdict
from collections.abc import Iterator

from hfsweep.core.hashing import digest
from hfsweep.core.types import Array
from hfsweep.datasets import Correlation
from hfsweep.orchestrator.planning.tasks import ScoreTask
from hfsweep.orchestrator.provenance import SCORING, versions
from hfsweep.orchestrator.spec.plan import Request
from hfsweep.orchestrator.store.store import Damaged, Store
from hfsweep.orchestrator.store.trials import TrialRecord
from hfsweep.orchestrator.work.faults import in_a_line, is_machines_fault
from hfsweep.orchestrator.work.open_data import ScoredRows
from hfsweep.orchestrator.work.probe import Sampling, probe_of
from hfsweep.orchestrator.work.tasks import Update


def score_trial(store: Store, task: ScoreTask) -> Iterator[Update]:
    """Record each request's score, or the reason why there is none. It yields after each."""
    record = store.trial(task.trial.id)
    # The requests of a group share one encoding.
    groups: dict[tuple[int, bool, Correlation, Correlation, bool], list[Request]] = defaultdict(
        list
    )
    for request in task.requests:
        measure = task.measures[request.key]
        metric, distributions = measure.metric, (measure.fitted, measure.distribution)
        # Seeds that are compared need the same rows, and the tuning fold is alike to them all.
        is_common = metric.compares() and task.trial.recipe.dataset.fold_count() > 0
        groups[request.step, metric.needs_test, *distributions, is_common].append(request)
    for (step, *_, is_common), requests in groups.items():
        try:
            weights = record.weights(step)
        except Damaged:
            record.repair()  # the driver sees that it is to be trained again
            return
        yield from _score_group(record, task, weights, requests, is_common)


def _score_group(
    record: TrialRecord,
    task: ScoreTask,
    weights: dict[str, Array],
    requests: list[Request],
    is_common: bool,
) -> Iterator[Update]:
    metrics = [task.measures[request.key].metric for request in requests]
    first, source = task.measures[requests[0].key], task.trial.recipe.dataset
    fitted, distribution = first.fitted, first.distribution
    data, labels = source.describe(), source.fingerprint.labels if source.fingerprint else ""
    train = max(metric.train_samples for metric in metrics)
    test = max(metric.test_samples if metric.needs_test else 0 for metric in metrics)
    scored = ScoredRows(source, task.trial.seed, task.trial.tuning or is_common)
    probe = probe_of(task.trial, weights, scored, Sampling(fitted, distribution, train, test))
    codes = None
    for request, metric in zip(requests, metrics, strict=True):
        try:
            result = metric.evaluate(probe.representation)
        except Exception as error:  # one metric's failure loses no other
            if is_machines_fault(error):
                raise
            record.fail_score(request, f"{request.metric}: {in_a_line(error)}")
        else:
            rows = [distribution, train, test, labels, data.space.unordered]
            rows += ["test rows"] if data.training_rows and not test else []
            rows += ["tuning rows"] if is_common else []
            rows += filter(None, [source.testing().left_out])
            rows += [fitted] if fitted != distribution else []
            codes = codes or record.save_codes(request.step, digest(rows), probe.arrays())
            score = {
                "step": request.step,
                "metric": metric.record() | {"revision": metric.revision},
                "distribution": distribution.model_dump(mode="json"),
                "fitted_on": fitted.model_dump(mode="json"),
                "scores": result.scores,
                "details": result.details,
                "codes": codes,
                "versions": versions(SCORING),
            }
            record.save_score(request, score)
        yield Update()
