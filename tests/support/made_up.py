"""A store with made-up scores, for testing what is chosen and shown without training anything."""

import math

from hfsweep.orchestrator.planning.goals import goals_of
from hfsweep.orchestrator.report.summary import summarize
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tuning.tuner import Tuner, load_spec
from support.vectors import TINY

WAITING = object()


def made_up(score, store="runs", **changes):
    """The summary of TINY with these changes, if `score(settings, seed)` gives each trial's scores.

    A number stands for MCC. NaN is a failed trial, and WAITING one that has not run.
    """
    spec, store = load_spec(TINY | changes), Store(store).check(create=True)
    tuner, seen = Tuner(spec, store), set()
    while new := {
        key: goal for key, goal in goals_of(tuner).items() if (key, goal.target) not in seen
    }:
        for key, goal in new.items():
            seen.add((key, goal.target))
            _record(store.trial(key), goal, score(goal.trial.recipe.parameters(), goal.trial.seed))
        for searched in tuner.searches.values():
            for attempt in searched.changed:
                store.search(searched.search.id).save(attempt)
        tuner.records.changed(new)
        tuner.update(spec.cells)
    store.sweep(spec.name).save(tuner.sweep)
    return summarize(tuner.sweep, store)


def _record(record, goal, scores):
    if scores is WAITING:
        return
    scores = scores if isinstance(scores, dict) else {"mcc": scores}
    if any(map(math.isnan, scores.values())):
        record.fail("diverged")
        return
    record.finish(goal.target.until, {"step": []}, {"versions": {}, "device": "cpu"}, None)
    for request in goal.target.requests:
        own = {name: value for name, value in scores.items() if name.startswith(request.metric)}
        record.save_score(request, {"scores": own, "details": {}, "codes": ""})
