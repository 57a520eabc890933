"""InfoMEC's nearest-neighbour estimate beside scikit-learn's, on one thread.

python benchmarks/infomec.py
"""

import json
import time

import numpy as np
from sklearn.feature_selection import mutual_info_classif

from hfsweep.metrics.infomec import neighbour_information

rng = np.random.default_rng(0)
classes = rng.integers(10, size=10_000)
codes = classes[:, None] * rng.random(10) + rng.normal(size=(10_000, 10))
ways = {
    "ours": lambda: [neighbour_information(latent, classes) for latent in codes.T],
    "sklearn": lambda: mutual_info_classif(codes, classes, n_neighbors=10, random_state=0),
}
seconds, found = {name: [] for name in ways}, {}
for _ in range(5):
    for name, way in ways.items():
        began = time.perf_counter()
        found[name] = np.array(way())
        seconds[name].append(time.perf_counter() - began)
ours, theirs = map(np.median, seconds.values())
gap = abs(found["ours"] - found["sklearn"]).max()
print(json.dumps({"ours_s": ours, "times_as_fast": theirs / ours, "largest_difference": gap}))
