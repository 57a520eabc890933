"""What an HFS term costs at several weights, and what `top_k`'s auxiliary loss gives.

    python benchmarks/default_weights.py FILE.npz[:GROUP] ...

One seed and 2,000 steps each. The results are kept in the store, so a second run only prints them.
"""

import sys
from pathlib import Path

import numpy as np

from hfsweep.orchestrator import run

GAMMAS = (0, 0.04, 0.2, 1, 100)
SPARSE = {"top_k": {"k": 8}, "model": {"latents": 64}}
ON_VECTORS = {
    **{f"vae, hfs {g}": {"kl": {}, "hfs": {"gamma": g}} for g in GAMMAS},
    **{f"top_k, hfs {g}": SPARSE | {"hfs": {"gamma": g}} for g in GAMMAS},
    "vae, hfs_standardized 1": {"kl": {}, "hfs_standardized": {"gamma": 1}},
    **{
        f"256 latents, auxiliary {a}": {
            "top_k": {"k": 4, "auxiliary": a},
            "model": {"latents": 256},
        }
        for a in (0, 1 / 32)
    },
}
QUICK = {"kl": {}, "model": {"type": "dense", "layers": 1, "width": 64}}
ON_IMAGES = {f"vae, hfs {g}": QUICK | {"hfs": {"gamma": g}} for g in (0, 1, 4, 25, 100)}
SCORES = ["variance_explained", "sparsity_dead"]

if __name__ == "__main__":
    for argument in sys.argv[1:]:
        file, _, group = argument.partition(":")
        is_image = "images" in np.load(file)
        spec = {
            "sweep": f"weights-{Path(file).stem}",
            "data": [{"dataset": str(Path(file).absolute())} | ({"group": group} if group else {})],
            "methods": ON_IMAGES if is_image else ON_VECTORS,
            "train": {"steps": 2000},
            "metrics": ["variance_explained", "sparsity"],
            "report": {"figures": False},
        }
        trials = run(spec, in_process=True).trials
        print(file, trials[["method", *SCORES]].round(3).to_string(index=False), sep="\n")
