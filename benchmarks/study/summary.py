"""Prints the tables of docs/study.md from the finished sweeps, and draws its figure.

python benchmarks/study/summary.py docs/study.png
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

from hfsweep.orchestrator import open_sweep
from hfsweep.orchestrator.report.glossary import title_of

SWEEPS = {
    "Hydraulic rig": "study-hydraulic",
    "RNA mixtures": "study-rna",
    "Mouse proteins": "study-mice",
    "Handwritten digits": "study-digits",
    "Spoken digits": "study-spoken-digits",
    "dSprites features": "study-dsprites",
}


def mean_with_interval(values: pd.Series) -> str:
    if len(values) == 1:
        return f"{values.mean():.1f}"
    return f"{values.mean():.1f} ± {values.sem() * stats.t.ppf(0.975, len(values) - 1):.1f}"


def print_table(columns: dict[str, dict[str, str]]) -> None:
    table = pd.DataFrame(columns)
    print(f"| | {' | '.join(table.columns)} |\n{'|---' * (len(columns) + 1)}|")
    for label, row in table.iterrows():
        print(f"| {label} | {' | '.join(row)} |")
    print()


figure, panels = plt.subplots(2, 3, figsize=(9, 6), sharey=True, layout="constrained")
scores, choices = {}, {}
for (title, name), panel in zip(SWEEPS.items(), panels.flat, strict=True):
    results = open_sweep(name)
    cells = results.summary.cells
    rows = results.table.query("score == @cells.score").set_index("method")
    seeds = {key[2]: pd.Series(cells.cell(key).shown()).dropna() for key in cells.groups}
    scores[title] = {
        method: ("**{}**" if rows["among_best"][method] else "{}").format(mean_with_interval(each))
        for method, each in seeds.items()
    } | {
        f"{gain.method} minus the best rival": f"{gain.difference:+z.1f} [{gain.low:+z.1f}, {gain.high:+z.1f}]"
        for gain in cells.comparisons().itertuples()
    }
    choices[title] = dict(rows["configuration"] + np.where(rows["at_edge"] != "", " (edge)", ""))
    for height, (method, each) in enumerate(seeds.items()):
        color = "tab:orange" if "HFS" in method else "tab:blue"
        panel.plot(each, [height] * len(each), "o", color=color, alpha=0.45, markeredgewidth=0)
        panel.plot(each.mean(), height, "|", color="black", markersize=14)
    panel.set_yticks(range(len(seeds)), seeds)
    score = title_of(cells.score)
    panel.set(
        title=title, xlabel=f"{score} \N{MULTIPLICATION SIGN} 100", ylim=(len(seeds) - 0.5, -0.5)
    )
    panel.grid(axis="y", color="0.92")
figure.savefig(sys.argv[1], dpi=110)
print_table(scores)
print_table(choices)
