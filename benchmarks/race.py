"""A race beside the whole grid, on the vector study's data: its trials, and its winners' scores.

    python benchmarks/race.py [STORE]

The study's ranges of weights are widened to 27 configurations: nine weights at three rates. The
whole grid chooses on five seeds and shows others, which is the choice that `held-out-seeds` makes.
Both rules use one store, so each trial is trained once.
"""

import sys

from hfsweep.orchestrator import run

STRONG = {"name": "strong", "pairs": [["s0", "s1"], ["s2", "s3"]], "sigma": 0.1, "floor": 0.1}
SPEC = {
    "seeds": 10,
    "data": [
        {"dataset": "toy-mixture", "name": mixing, "mixing": mixing, "correlation": STRONG}
        for mixing in ("linear", "mlp")
    ],
    "model": {"type": "dense", "latents": 10},
    "train": {"steps": 2000, "lr": [1.5e-3, 5e-3, 1.5e-2]},
    "methods": {
        "beta-vae": {"kl": {"beta": {"logspace": [0.08, 250, 9]}}},
        "hfs": {"kl": {"beta": 0.1}, "hfs": {"gamma": {"logspace": [0.008, 25, 9]}}},
    },
    "metrics": {"mcc": {"train_samples": 5000}},
    "report": {"statistic": "mean-sd", "figures": False},
}

if __name__ == "__main__":
    store, tables = sys.argv[1] if sys.argv[1:] else None, {}
    for name, is_race in (("race", True), ("grid", False)):
        results = run(SPEC | {"sweep": name, "race": is_race}, store=store, in_process=True)
        cells = ["dataset", "method"]
        tables[name] = results.table.set_index(cells)[["configuration", "mean", "sd"]].assign(
            trials=results.trials.groupby(cells).size()
        )
        print(f"{name}\n{tables[name].round(1).to_string()}\n", flush=True)
    race, grid = tables.values()
    print(f"The race's trials, of 27 x 10 a cell: {race['trials'].mean() / 270:.0%}")
    print(
        f"MCC x 100, race minus grid, mean over cells: {(race['mean'] - grid['mean']).mean():+.2f}"
    )
