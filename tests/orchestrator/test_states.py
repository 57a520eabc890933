"""What the names of a trial's files say of it, and how unfinished trials are packed again."""

from dataclasses import replace

import pytest

from hfsweep.orchestrator.spec.plan import Request, Target
from hfsweep.orchestrator.store.trials import State, state_of
from support.sweeps import packs_of, whole_grid

WANTED = Request(10, "none", "mig", "key")


@pytest.mark.parametrize(
    ("names", "status", "step"),
    [
        ("", "waiting", 0),
        ("trial.json checkpoint-2.safetensors checkpoint-4.safetensors", "started", 4),
        ("trial.json checkpoint-4.safetensors failed.json", "failed", 4),
        ("trial.json checkpoint-10.safetensors weights-10.safetensors", "trained", 10),
        ("done.json weights-10.safetensors", "trained", 10),
        ("done.json weights-10.safetensors score-10-old.json", "trained", 10),
        ("done.json weights-10.safetensors unscored-10-key.json", "done", 10),
        ("done.json score-10-key.json", "done", 10),
        ("done.json", "waiting", 0),
    ],
)
def test_state(names, status, step):
    state = state_of(set(names.split()), Target(10, 10, (WANTED,)))
    assert (state.status, state.step) == (status, step)


def test_interrupted_packs_come_first_and_a_member_ahead_goes_back_to_fill_one():
    states = [
        State("waiting"),
        State("waiting"),
        State("started", 2),
        State("started", 4, earlier=2),
    ]
    assert packs_of(whole_grid(), states, 2) == [[2, 3], [0, 1]]
    assert packs_of(whole_grid(), [*states[:3], replace(states[3], earlier=3)], 2) == [
        [2],
        [3],
        [0, 1],
    ]


def test_a_pack_has_one_shape():
    spec = whole_grid("methods={vae: {kl: {}, model: {latents: [2, 3]}}}")
    assert packs_of(spec, best=2) == [[0, 2], [1, 3]]
