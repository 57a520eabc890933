"""A released trial id must keep its result. Never write curves.json again; raise a revision instead.

Its curves are those of format 1's release. They cross two blocks of random numbers.
"""

import json
from pathlib import Path

import pytest

from hfsweep.orchestrator.tuning.tuner import load_spec
from hfsweep.trainer import Pack
from support.sweeps import trials_in

STORED = Path(__file__).with_name("curves.json")
SPEC = """\
sweep: curves
seeds: [3]
data: [{dataset: toy-rooms, size: 32, correlation: pairs2-v2}]
model: conv32
train: {steps: 210, batch_size: 8}
methods:
  beta-vae: {kl: {beta: 4}}
  hfs: {hfs: {gamma: 20}}
  beta-vae+hfs: {kl: {beta: 4}, hfs: {gamma: 30}}
  beta-tcvae: {tc: {beta: 4}}
  beta-tcvae+hfs: {tc: {beta: 4}, hfs: {gamma: 30}}
  factor-vae: {kl: {beta: 1}, adversarial_tc: {gamma: 5, width: 32}}
  annealed-vae: {capacity: {c_max: 5, gamma: 10, ramp_steps: 150}}
"""


def curves_of(method):
    Path("spec.yaml").write_text(SPEC)
    sweep = load_spec("spec.yaml")
    (recipe,) = (arm.recipe for arm in sweep.configurations if arm.cell.method == method)
    (trial,) = (trial for trial in trials_in(sweep).values() if trial.recipe.id == recipe.id)
    pack = Pack([trial])
    pack.advance(210)
    return trial.id, pack.curves.of(0, 210)


@pytest.mark.parametrize(("method", "stored"), json.loads(STORED.read_text()).items())
def test_a_released_trial_follows_its_curves(method, stored):
    trial_id, curves = curves_of(method)
    assert trial_id == stored["id"]
    assert curves.keys() == stored["curves"].keys()
    # Another processor rounds otherwise, and a term that takes a maximum magnifies that.
    for name, values in stored["curves"].items():
        assert curves[name][:5] == pytest.approx(values[:5], rel=1e-3, abs=1e-3), name
    assert curves["bernoulli"] == pytest.approx(stored["curves"]["bernoulli"], rel=0.002)
