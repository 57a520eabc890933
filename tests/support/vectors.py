"""Small files of vectors, and sweeps on them."""

from pathlib import Path

import numpy as np

from hfsweep.orchestrator import run
from hfsweep.orchestrator.spec.document import to_yaml
from support.sweeps import small

SPEC = """\
sweep: small
data:
  - {dataset: own.npz}
model: {latents: 3, width: 8}
train: {steps: 4, batch_size: 16, lr: 1e-2}
methods:
  vae: {kl: {}}
metrics: [mcc, r2]
"""
TINY = {
    "sweep": "small",
    "seeds": 2,
    "data": [{"dataset": "toy-mixture", "rows": 300, "features": 6, "factors": 2}],
    "model": {"latents": 3, "width": 8},
    "train": {"steps": 6, "batch_size": 8, "lr": 0.01},
    "methods": {"vae": {"kl": {"beta": [1, 4]}}},
    "metrics": {"mcc": {"train_samples": 100}},
    "resources": {"gpu": 0, "pack_size": 2},
    "tuning_seeds": 1,
    "report": {"figures": False},
}
# All of its four trials are then known at the start, and are shown.
ORACLE = {"tuning_seeds": None, "report": {"figures": False, "selection": "oracle"}}
RNG = np.random.default_rng(0)
FACTORS = RNG.random((300, 2))
ROWS = (FACTORS @ RNG.normal(size=(2, 5)) * [1, 10, 1e-3, 1e4, 1] + [0, 0, 0, 0, 500]).astype("f")


def tiny(*overrides, store=None, **changes):
    """A whole run in this process."""
    return run(TINY | changes, overrides, store=store, in_process=True)


def write_tiny(path="spec.yaml", **changes):
    Path(path).write_text(to_yaml(TINY | changes))
    return path


def written(store="runs"):
    return {path: path.stat().st_mtime_ns for path in Path(store, "trials").glob("*/*")}


def on_vectors(*overrides, **arrays):
    given = {"observations": ROWS, "factors": FACTORS, "factor_names": ["size", "stain"]} | arrays
    np.savez("own.npz", **given)
    return small(*overrides, text=SPEC)
