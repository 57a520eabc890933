"""A worker that comes back, after its task has gone to another."""

import pickle

import pytest

from hfsweep.orchestrator.spec.document import to_yaml
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.work.tasks import WorkerConfig
from hfsweep.orchestrator.work.worker import trainer_for
from support.sweeps import small, trials_in, without_ray
from support.vectors import TINY, written


@pytest.mark.parametrize("given_up_by", ["its driver", "the next driver"])
def test_it_leaves_the_newer_work_alone(given_up_by):
    spec, store = small("seeds=1", text=to_yaml(TINY)), Store().check(create=True)
    trial = next(iter(trials_in(spec).values()))
    with store.sweep("small").token() as token:
        config = WorkerConfig(store, "small", token, spec.resources, "")
        attempt = pickle.loads(pickle.dumps(config.for_attempt()))
        training = trainer_for(attempt).train([trial])
        next(training)  # it has read where to begin, and is then cut off
        if given_up_by == "its driver":
            config.end_attempt(attempt)
            list(trainer_for(config.for_attempt()).train([trial]))
        else:
            without_ray(spec)
        assert store.trial(trial.id).is_finished()
        newer = written()
        with pytest.raises(PermissionError, match="given to another"):
            list(training)
        assert written() == newer
    assert not [name for name in store.folder("sweeps/small").names() if "permit" in name]
