"""Copies each shown seed's score from finished sweeps to benchmarks/results, for `make tables`.

python benchmarks/keep_results.py SWEEP ...
"""

import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd

from hfsweep.orchestrator import open_sweep

RESULTS = Path(__file__).parent / "results"


def shown_scores(summary):
    cells = summary.cells
    about = summary.table.set_index(["dataset", "correlation", "method", "score"])
    for key in cells.groups:
        for scored_on in cells.sweep.plan.column(*key[:2]).evaluations:
            there = replace(cells, trials=cells.results.on(scored_on, cells.trials))
            for score in summary.scores:
                sample, row = there.cell(key, score), about.loc[(*key, score)]
                yield pd.DataFrame(
                    key._asdict()
                    | {"scored_on": scored_on, "score": score, "value": sample.shown()}
                    | {"fold": None if sample.folds is None else sample.folds.argmax(1)}
                    | {**row[["configuration", "configurations", "at_edge", "failed", "collapsed"]]}
                )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        summary = open_sweep(name).summary
        if summary.table["unfinished"].any():
            sys.exit(f"{name} is not finished.")
        pd.concat(shown_scores(summary)).round(4).to_csv(RESULTS / f"{name}.csv", index=False)
