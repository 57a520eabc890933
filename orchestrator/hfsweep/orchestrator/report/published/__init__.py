"""DCI-D as published in Tables 1 and 5 of "Disentanglement of Correlated Factors via Hausdorff
Factorized Support" (Roth et al., 2023)."""

from importlib.resources import files

import pandas as pd

from hfsweep.datasets import Correlation
from hfsweep.orchestrator.report.results import CELL
from hfsweep.orchestrator.spec.sweep import Sweep

STEPS = 300_000
COLUMNS = ["published_median", "published_q25", "published_q75"]


def with_published(table: pd.DataFrame, sweep: Sweep) -> pd.DataFrame:
    """A cell gets its figure only if it trained on the benchmark itself, for the paper's length."""
    figures: dict[tuple[str, ...], tuple[float, ...]] = {}
    for name in ("table5", "table1", sweep.report.published):  # three cells differ; the last wins
        with files(__name__).joinpath(f"{name}.csv").open() as file:
            figures |= {row[:3]: row[3:] for row in pd.read_csv(file).itertuples(index=False)}
    found: dict[tuple[str, ...], set[tuple[float, ...] | None]] = {}
    kinds: dict[str, str] = {}
    for arm in sweep.arms:
        if arm.dataset not in kinds:
            kinds[arm.dataset] = arm.recipe.dataset.identity()["kind"]
        uniform = (
            next(iter(sweep.evaluations[arm.dataset, arm.correlation].values())) == Correlation()
        )
        figure = figures.get((kinds[arm.dataset], arm.correlation, arm.method))
        fair = (
            uniform
            and arm.recipe.train.steps == STEPS
            and table["score"].iloc[0] == "dci_disentanglement"
        )
        found.setdefault((arm.dataset, arm.correlation, arm.method), set()).add(
            figure if fair else None
        )
    rows = [(*key, *figure) for key, (figure, *others) in found.items() if figure and not others]
    return (
        table.merge(pd.DataFrame(rows, columns=[*CELL, *COLUMNS]), "left", CELL) if rows else table
    )
