"""What workers do to the store, without Ray."""

from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch

from hfsweep.datasets import InputError
from hfsweep.metrics import read_codes, score
from hfsweep.orchestrator.spec.plan import Target
from hfsweep.orchestrator.store.models import load_model
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.trials import state_of
from hfsweep.orchestrator.tuning.tuner import load_spec
from hfsweep.orchestrator.work.training import Trainer
from hfsweep.trainer import Pack
from support import miniatures
from support.sweeps import (
    ROOT,
    packs_of,
    report_of,
    states,
    summary_of,
    sweep_of,
    trials_in,
    trials_of,
    whole_grid,
    without_ray,
)


def final_weights(store, sweep):
    return [store.files.read(f"trials/{key}/weights-6.safetensors") for key in trials_in(sweep)]


def killed_after(steps, sweep):
    store = Store(Path("killed").absolute())
    list(
        islice(
            Trainer(store, checkpoint_seconds=0).train(list(trials_in(sweep).values())), 1 + steps
        )
    )
    return store, Path("killed/trials", next(iter(trials_in(sweep))))


@pytest.mark.parametrize("damage", ["none", "truncated", "both truncated", "one member behind"])
def test_a_killed_pack_resumes_exactly(damage):
    sweep = whole_grid()
    store, folder = killed_after(3, sweep)
    older, newer = sorted(folder.glob("checkpoint-*"))
    for file in {"truncated": [newer], "both truncated": [older, newer]}.get(damage, []):
        file.write_bytes(file.read_bytes()[:-100])
    if damage == "one member behind":
        newer.unlink()
    trained = sum(
        report.trained for report in Trainer(store).train(list(trials_in(sweep).values()))
    )
    assert trained == {"none": 4 * 3, "both truncated": 6 + 3 * 3}.get(damage, 4 * 4)
    if damage != "both truncated":  # there the pack falls apart, which changes the rounding
        assert final_weights(store, sweep) == final_weights(without_ray(sweep, pack_size=4), sweep)
    assert {file.name for file in folder.iterdir()} == {
        "trial.json",
        "weights-6.safetensors",
        "curves-6.json",
        "done.json",
    }


def test_stopping_leaves_a_checkpoint(monkeypatch):
    monkeypatch.setattr("hfsweep.orchestrator.work.training.REPORT_SECONDS", 0)
    sweep, store, answers = whole_grid(), Store(Path("runs").absolute()), iter([False, False, True])
    list(Trainer(store, stopping=lambda: next(answers)).train(list(trials_in(sweep).values())))
    assert {(state.status, state.step) for state in states(sweep, store).values()} == {
        ("started", 2)
    }


def test_out_of_memory_halves_the_pack(monkeypatch):
    step = Pack.device_step

    def tight(pack):
        if len(pack.trials) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        step(pack)

    monkeypatch.setattr(Pack, "device_step", tight)
    sweep = whole_grid()
    store = without_ray(sweep, pack_size=4)
    assert [store.trial(key).outcome()["pack_size"] for key in trials_in(sweep)] == [2] * 4


def test_a_diverged_trial_is_counted_and_its_packmates_finish():
    sweep = whole_grid("methods.beta-vae.kl.beta=[1, 1e300]")
    store = without_ray(sweep, pack_size=4)
    trials = trials_of(sweep, store)
    assert list(trials["status"]) == ["done", "done", "failed", "failed"]
    assert trials["reason"].iloc[-1] == "diverged at step 1: kl is inf"
    assert "(2 failed" in report_of(sweep, store).markdown


def test_truncated_weights_are_trained_again():
    sweep = whole_grid("seeds=1")
    store = without_ray(sweep)
    before = final_weights(store, sweep)
    store.files.write(
        f"trials/{next(iter(trials_in(sweep)))}/weights-6.safetensors", before[0][:999]
    )
    more = whole_grid("seeds=1", "metrics={kl: {train_samples: 50}}")
    assert [state.status for state in states(more, without_ray(more)).values()] == ["done"] * 2
    assert final_weights(store, sweep) == before


def test_the_optimiser_is_kept_when_asked():
    sweep = whole_grid("train.keep_optimizer=true", "seeds=1")
    path = f"trials/{next(iter(trials_in(sweep)))}/final-state.safetensors"
    assert b"adam.exp_avg" in without_ray(sweep).files.read(path)


def test_kept_steps_and_evaluation_distributions():
    metrics = "metrics={mig: {train_samples: 200}, udr: {train_samples: 90}, reconstruction: {train_samples: 60}}"
    sweep = whole_grid("train.keep_steps=[2]", "evaluate_on=[none, pair1-v2]", metrics)
    store, trial_id = without_ray(sweep), next(iter(trials_in(sweep)))
    scores = summary_of(sweep, store).results.scores
    assert len(scores) == 4 * 2 * 2 * 3
    files = [read_codes(file) for file in Path("runs/trials", trial_id).glob("codes-6-*")]
    assert sorted(np.corrcoef(f["factors"][:, 3:].T)[0, 1].round() for f in files) == [0, 1]
    stored = scores.query("trial_id == @trial_id and step == 6 and score == 'mig'")["value"]
    direct = [
        score(f["codes"], f["factors"], f["codes"], f["factors"], metrics="mig")["mig"]
        for f in files
    ]
    assert sorted(stored) == pytest.approx(sorted(direct))
    later = whole_grid("train.keep_steps=[3]")
    assert "step 3 of 4 trials" in " ".join(summary_of(later, store).notes)
    with pytest.raises(InputError, match=r"at steps \[2, 6\], not at 3"):
        load_model(trial_id, 3, store)


def test_all_seven_methods_on_every_official_layout():
    miniatures.dsprites(Path("d.npz"))
    miniatures.dsprites(Path("d.hdf5"))
    miniatures.shapes3d(Path("s.h5"))
    miniatures.mpi3d(Path("m.npz"))
    Path("spec.yaml").write_text(f"""
extends: {ROOT}/sweeps/table1.yaml
seeds: 1
data:
  - {{dataset: d.npz, correlation: conf-v2}}
  - {{dataset: d.hdf5}}
  - {{dataset: s.h5, correlation: pairs3-v1}}
  - {{dataset: m.npz, factor_sizes: {miniatures.MPI3D_SIZES}, correlation: pairs2-v2}}
train: {{steps: 2, batch_size: 4}}
resources: {{gpu: 0}}
metrics: {{dci: {{train_samples: 50, test_samples: 20}}}}
""")
    single = [
        "beta-vae.kl.beta=2",
        "hfs.hfs.gamma=20",
        "beta-vae+hfs={kl: {}, hfs: {}}",
        "beta-tcvae.tc.beta=2",
    ]
    single += [
        "beta-tcvae+hfs={tc: {}, hfs: {}}",
        "factor-vae.adversarial_tc.gamma=2",
        "annealed-vae.capacity.c_max=2",
    ]
    sweep = load_spec("spec.yaml", [f"methods.{change}" for change in single])
    trials = trials_of(sweep)
    assert trials["dci_disentanglement"].count() == len(trials) == 28


def test_every_cell_gets_its_first_seed_before_any_gets_its_second():
    sweep = whole_grid("data.0.correlation=[none, pair1-v1]", "methods.hfs={hfs: {gamma: [1, 2]}}")
    uses = [each[0] for each in sweep_of(sweep).trials.values()]
    order = [uses[at] for pack in packs_of(sweep, best=2) for at in pack]
    assert [use.seed for use in order] == [0] * 8 + [1] * 8
    assert len({use.arm.cell for use in order[:4]}) == 4


@pytest.mark.parametrize(
    ("best", "slots", "sizes"), [(64, 1, [10]), (64, 2, [5, 5]), (4, 2, [4, 4, 2]), (9, 0, [5, 5])]
)
def test_packs_are_even_and_every_worker_gets_one(best, slots, sizes):
    packs = packs_of(whole_grid("seeds=5"), best=best, slots=slots)
    assert [len(pack) for pack in packs] == sizes


def test_interrupted_packs_are_not_mixed():
    sweep = whole_grid("seeds=4", "train.steps=100")
    # A short pack, and a torn one.
    steps = [(10, 20)] * 2 + [(30, 40)] * 2 + [(40, 50)] + [(60, 70)] * 3
    names = [{"trial.json", *(f"checkpoint-{step}.safetensors" for step in each)} for each in steps]
    found = [state_of(each, Target(100, 100, ())) for each in names]
    packs = [[found[at].step for at in pack] for pack in packs_of(sweep, found, 3)]
    assert packs == [[20, 20], [40, 40, 50], [70, 70, 70]]


def test_a_shared_trial_keeps_what_any_of_its_methods_asks():
    sweep = whole_grid("seeds=1", "methods.kept={kl: {beta: 1}, train: {keep_steps: [2]}}")
    assert {len(state.scored) for state in states(sweep, without_ray(sweep)).values()} == {1, 2}


def test_a_newer_store_is_refused():
    Store("runs").files.write("format.json", b'{"format": 99}')
    with pytest.raises(InputError, match="upgrade"):
        Store("runs").check()
