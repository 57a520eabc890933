"""A sweep's results, for a program or a notebook."""

from html import escape

import pandas as pd

from hfsweep.core.errors import InputError, choose
from hfsweep.orchestrator.report import formats
from hfsweep.orchestrator.report.summary import Summary
from hfsweep.orchestrator.report.trained import TrainedModel


class SweepResults:
    """What `run` and `open_sweep` give. In a notebook it shows its table.

    >>> spec = {"sweep": "tiny", "data": "toy-mixture", "train": {"steps": 2}, "metrics": "mcc"}
    >>> spec |= {"report": {"figures": False}}
    >>> results = run(spec | {"methods": {"vae": {"kl": {"beta": [1, 4]}}}}, in_process=True)
    >>> results.trials["kl.beta"].tolist(), results.table["configurations"].tolist()
    ([1.0, 4.0], [2])
    """

    def __init__(self, summary: Summary) -> None:
        self.summary, self.name = summary, summary.manifest.name

    @property
    def complete(self) -> bool:
        """Whether every trial is done and has all its scores."""
        return self.summary.complete

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each trial and method, with its settings and scores, as in `trials.csv`."""
        return self.summary.results.trials.drop(columns="recipe", errors="ignore")

    @property
    def table(self) -> pd.DataFrame:
        """A row for each cell and score, as in `table.csv`."""
        return self.summary.table.copy()

    @property
    def scores(self) -> pd.DataFrame:
        """Every score at every kept step and on every distribution, as in `scores.csv`."""
        return self.summary.results.scores.copy()

    def best(
        self,
        score: str | None = None,
        *,
        method: str | None = None,
        correlation: str | None = None,
        dataset: str | None = None,
    ) -> TrainedModel:
        """The trial with the best score (default: the table's), among all or those of some labels.

        An outside representation is given only if `method` names it, or nothing was trained.
        """
        results, trials = self.summary.results, self.summary.results.trials
        name = choose("score", score or self.summary.cells.score, results.metrics)
        for column, label in (
            ("method", method),
            ("correlation", correlation),
            ("dataset", dataset),
        ):
            if label is not None:
                trials = trials[trials[column] == choose(column, label, trials[column].unique())]
        if method is None:  # the model that is asked for is one that can encode new rows
            recipes = self.summary.manifest.recipes
            trained = trials[[recipes[recipe].is_trained for recipe in trials["recipe"]]]
            trials = trained if len(trained) else trials
        if name not in trials or trials[name].isna().all():
            raise InputError(f"none of these trials has the score {name} yet")
        best = (trials[name] * results.sign(name)).idxmax()
        return TrainedModel(self.summary.manifest, self.summary.store, trials.loc[best, "trial_id"])

    def trial(self, trial_id: str) -> TrainedModel:
        """One of its trials, by the id that `trials` and the report give."""
        if trial_id not in self.summary.manifest.trials:
            raise InputError(f"{self.name} has no trial {trial_id!r}")
        return TrainedModel(self.summary.manifest, self.summary.store, trial_id)

    def __repr__(self) -> str:
        return "\n\n".join(
            [*map(formats.plain, self.summary.tables), "\n".join(self.summary.notes)]
        )

    def _repr_html_(self) -> str:
        parts = []
        for table in self.summary.tables:
            frame = pd.DataFrame(table.rows, columns=table.header)
            parts += [f"<b>{escape(table.title)}</b>", frame.to_html(index=False)]
        return "".join([*parts, *(f"<div>{escape(note)}</div>" for note in self.summary.notes)])
