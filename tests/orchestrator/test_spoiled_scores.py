"""A column that would spoil a score stops the run, and the key that is offered gives the right score."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

from hfsweep.core.errors import InputError
from hfsweep.datasets.sources.files import DataFile
from hfsweep.datasets.sources.splits import Splitting
from hfsweep.orchestrator import run
from hfsweep.orchestrator.store.migration.former_data import as_formerly_read, former_identities
from hfsweep.trainer.scaling import moments
from support.files import write_h5ad
from support.sweeps import command

pytestmark = pytest.mark.usefixtures("data_home", "no_mlflow")
ROWS, RNG = 300, np.random.default_rng(0)
LOAD, NOISE = RNG.integers(0, 4, ROWS), RNG.normal(size=(ROWS, 8))


def with_pca(metric, latents=None, **keys):
    spec = {
        "sweep": "case",
        "seeds": 5,
        "data": [{"dataset": "own.csv", "factors": ["load"], **keys}],
        "methods": {"pca": {"encoder": "pca", "model": {"latents": latents or 8}}},
        "metrics": [metric],
        "report": {"figures": False},
    }
    return run(spec, in_process=True)


def save(inputs, **more):
    pd.DataFrame(inputs).add_prefix("m").assign(load=LOAD, **more).to_csv("own.csv", index=False)


def test_noise_beside_a_factors_code_scores_as_noise():
    save(NOISE[:, :6], code=10 * LOAD)
    with pytest.raises(InputError, match=r"code is fixed.*`ignore: \[code\]`.*`keep: \[code\]`"):
        with_pca("r2")
    assert with_pca("r2", ignore="code").trials["r2"].mean() < 0.05
    assert with_pca("r2", keep="code").trials["r2"].mean() > 0.99


def test_a_code_for_missing_values_is_missing_for_the_trained_model_too():
    inputs = LOAD[:, None] + 0.2 * NOISE
    inputs[np.arange(24), np.arange(24) % 8] = -999
    save(inputs)
    with pytest.raises(InputError, match=r"24 times in m0.*`missing_values: \[-999\]`"):
        with_pca("r2")
    results = with_pca("r2", missing_values=-999, missing="mean")
    assert results.trials["r2"].mean() > 0.95
    model = results.best()
    assert (model.encode(inputs) == model.encode(np.where(inputs == -999, np.nan, inputs))).all()


def test_score_takes_the_option_that_it_offers():
    depth = RNG.uniform(20, 80, ROWS)
    columns = {"z0": depth, "z1": NOISE[:, 0], "depth": np.where(np.arange(ROWS) < 9, -999, depth)}
    pd.DataFrame(columns).to_csv("codes.csv", index=False)
    asked = "score", "codes.csv", "--metrics", "mcc"
    assert "--missing-values=-999" in command(*asked, status=2).stderr
    for option in ("--missing-values=-999", "--missing-values=depth=-999"):
        assert "1.0000" in command(*asked, option).stdout
    assert "1.0000" not in command(*asked, "--real-values=-999").stdout


def test_principal_components_keep_their_order():
    components = PCA().fit_transform(np.c_[3 * LOAD + NOISE[:, 0] / 4, NOISE[:, 1:]])
    save(components)
    assert with_pca("r2", latents=1).trials["r2"].mean() > 0.95
    assert with_pca("r2", latents=1, scale="each").trials["r2"].mean() < 0.6
    units = moments(DataFile(path="own.csv", factors="load").load(), np.full(ROWS, 1 / ROWS))[1]
    np.testing.assert_allclose(units, np.sqrt(components.var(0).mean()), rtol=1e-5)


def test_a_stored_model_still_finds_its_data_as_it_was_read_then():
    components, names = PCA().fit_transform(NOISE), [f"c{at}" for at in range(ROWS)]
    obs = pd.DataFrame({"n_genes": np.arange(ROWS) % 7, "a": LOAD % 2, "b": 1 - LOAD % 2}, names)
    write_h5ad("own.h5ad", {"X": components}, obs, list("stuvwxyz"))
    now = Splitting().applied_to(DataFile(path="own.h5ad"))
    about, then = now.describe(), as_formerly_read(now).describe()
    assert (about.space.names, about.intake.common_scale) == (("class",), True)
    assert (then.space.names, then.intake.common_scale) == (("n_genes", "a", "b"), False)


def test_data_with_an_input_left_out_takes_no_trials_that_saw_it():
    np.savez("own.npz", observations=np.c_[NOISE, LOAD], factors=LOAD)
    assert former_identities(DataFile(path="own.npz", keep="column 8"))
    assert not former_identities(DataFile(path="own.npz", ignore="column 8"))
