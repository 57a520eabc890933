"""DCI-D as published in Tables 1 and 5 of "Disentanglement of Correlated Factors via Hausdorff
Factorized Support" (Roth et al., 2023)."""

from importlib.resources import files

import pandas as pd

from hfsweep.datasets import Correlation
from hfsweep.orchestrator.report.statistics.results import CELL
from hfsweep.orchestrator.store.choices import Sweep

STEPS, SCORE = 300_000, "dci_disentanglement"
COLUMNS = ["published_median", "published_q25", "published_q75"]
SAME_IMAGES = {"dsprites-drawn": "dsprites"}


def with_published(table: pd.DataFrame, sweep: Sweep) -> pd.DataFrame:
    """A cell gets its figure only if it trained on the benchmark itself, for the paper's length."""
    figures: dict[tuple[str, ...], tuple[float, ...]] = {}
    for name in (
        "table5",
        "table1",
        sweep.plan.report.published,
    ):  # three cells differ; the last wins
        with files(__name__).joinpath(f"{name}.csv").open() as file:
            figures |= {row[:3]: row[3:] for row in pd.read_csv(file).itertuples(index=False)}
    found: dict[tuple[str, ...], set[tuple[float, ...] | None]] = {}
    uniform = {
        (column.dataset, column.correlation): scored == Correlation()
        and column.fit_on(label) != "training"
        for column in sweep.plan.columns
        for label, scored in [*column.evaluations.items()][:1]
    }
    for arm in sweep.arms:
        kind = sweep.plan.datasets[arm.cell.dataset].kind
        figure = figures.get((SAME_IMAGES.get(kind, kind), *arm.cell[1:]))
        full_length = arm.candidate.steps == STEPS
        fair = full_length and uniform[arm.cell[:2]]
        found.setdefault(arm.cell, set()).add(figure if fair else None)
    rows = [
        (*key, SCORE, *figure) for key, (figure, *others) in found.items() if figure and not others
    ]
    if not rows or SCORE not in set(table["score"]):
        return table
    return table.merge(
        pd.DataFrame(rows, columns=[*CELL, "score", *COLUMNS]), "left", [*CELL, "score"]
    )
