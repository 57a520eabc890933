"""Small files of vectors, and sweeps on them."""

import numpy as np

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
RNG = np.random.default_rng(0)
FACTORS = RNG.random((300, 2))
ROWS = (FACTORS @ RNG.normal(size=(2, 5)) * [1, 10, 1e-3, 1e4, 1] + [0, 0, 0, 0, 500]).astype("f")


def on_vectors(*overrides, **arrays):
    given = {"observations": ROWS, "factors": FACTORS, "factor_names": ["size", "stain"]} | arrays
    np.savez("own.npz", **given)
    return small(*overrides, text=SPEC)
