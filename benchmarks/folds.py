"""Whether verdicts survive another cut: the methods of `init` on eight values of `fold_seed`.

    python benchmarks/folds.py [STORE] [FILE]

FILE stands in for `mice-proteins`. It needs the same factors, and the column `mouse`.
"""

import sys
from itertools import combinations

import pandas as pd

from hfsweep.orchestrator import run
from hfsweep.orchestrator.report.statistics.samples import compare

SCORES = ["mcc", "dci_disentanglement", "dci_informativeness"]
SPEC = {
    "seeds": 10,
    "tuning_seeds": 3,
    "methods": {
        "beta-vae": {"kl": {"beta": {"around": 4}}},
        "beta-tcvae": {"tc": {"beta": {"around": 8}}},
        "hfs": {"kl": {"beta": 0.1}, "hfs": {"gamma": {"around": 0.2}}},
        "pca": {"encoder": "pca"},
        "ica": {"encoder": "ica"},
    },
    "metrics": ["mcc", "dci"],
    "report": {"score": SCORES, "figures": False},
}


def intervals(store, data, cut):
    spec = SPEC | {"sweep": f"cut-{cut}", "data": [data | {"fold_seed": cut}]}
    cells = run(spec, store=store, in_process=True).summary.cells
    for score in SCORES:
        for one, other in combinations(cells.groups, 2):
            found = compare(cells.cell(one, score), cells.cell(other, score))
            yield {"score": score, "pair": f"{one.method} - {other.method}"} | found


def main(store="runs/folds", file=None):
    own = {"dataset": file, "factors": ["genotype", "treatment", "behavior"], "group": "mouse"}
    data = own if file else {"dataset": "mice-proteins"}
    found = pd.DataFrame(row for cut in range(8) for row in intervals(store, data, cut))
    mean = found.groupby(["score", "pair"])["difference"].transform("mean")
    found = found.assign(
        holds=(found["low"] <= mean) & (mean <= found["high"]),
        won=found["low"] > 0,
        lost=found["high"] < 0,
        reach=(found["high"] - found["low"]) / 2,
    )
    for score, own in found.groupby("score", sort=False):
        sure = own.groupby("pair")[["won", "lost"]].any()
        print(
            f"{score}: {own['holds'].sum()} of {len(own)} intervals hold the mean, and reach "
            f"{own['reach'].mean():.1f} to each side. {sure.all(axis=1).sum()} of {len(sure)} "
            "comparisons are both surely won and surely lost."
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
