"""Scoring a trained trial, on a CPU. It needs no Ray."""

from collections import defaultdict
from collections.abc import Sequence

from safetensors import SafetensorError

from hfsweep.datasets import Correlation
from hfsweep.datasets.component import digest
from hfsweep.orchestrator.execution.probe import Probe
from hfsweep.orchestrator.spec.sweep import Request
from hfsweep.orchestrator.store import store as layout
from hfsweep.orchestrator.store.models import load_model
from hfsweep.orchestrator.store.store import Store
from hfsweep.trainer import Trial


def score_trial(store: Store, trial: Trial, requests: Sequence[Request]) -> None:
    """Write a score file for each request, or the reason why there is none."""
    folder, data = store.trial(trial.id), trial.recipe.dataset.describe()
    groups: dict[tuple[int, Correlation, bool], list[Request]] = defaultdict(list)
    for request in requests:
        groups[request.step, request.distribution, request.metric.needs_test].append(request)
    for (step, distribution, tested), group in groups.items():
        try:
            model = load_model(trial.id, step, store)
        except SafetensorError:  # cut short; without its marker the trial is trained again
            folder.remove(layout.DONE, layout.weights_file(step))
            return
        train = max(request.metric.train_samples for request in group)
        test = max(request.metric.test_samples for request in group) if tested else 0
        probe, saved = Probe(trial.recipe, model, distribution, train, test), False
        rows = [distribution.identity(), train, test, data.labels, data.space.unordered]
        codes = f"codes-{step}-{digest(rows)}.npz"
        for request in group:
            about = {
                "step": step,
                "metric": request.metric.record() | {"revision": request.metric.revision},
                "distribution": distribution.model_dump(mode="json"),
            }
            try:
                result = request.metric.evaluate(probe.representation)
            except (OSError, MemoryError):
                raise
            except Exception as error:  # one metric's failure loses no other
                reason = f"{request.metric.short_name()}: {type(error).__name__}: {error}"
                folder.write_json(
                    layout.unscored_file(step, request.key), about | {"reason": reason}
                )
                continue
            if not saved:
                folder.write(codes, probe.codes_file())
                saved = True
            found = {"scores": result.scores, "details": result.details, "codes": codes}
            folder.write_json(layout.score_file(step, request.key), about | found)
