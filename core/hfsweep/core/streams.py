"""Random streams that depend on their key alone."""

import numpy as np

from hfsweep.core.hashing import digest


def stream(seed: int, purpose: str, position: int = 0) -> np.random.Generator:
    return np.random.Generator(np.random.Philox(key=int(digest([seed, purpose, position], 32), 16)))
