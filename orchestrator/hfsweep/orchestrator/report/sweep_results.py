"""A sweep's results, for a program or a notebook."""

from html import escape

import pandas as pd

from hfsweep.core.errors import InputError, choose
from hfsweep.orchestrator.models.trained import TrainedModel
from hfsweep.orchestrator.report.page.opening import opening
from hfsweep.orchestrator.report.statistics.results import CELL
from hfsweep.orchestrator.report.summary import Summary
from hfsweep.orchestrator.report.tables import formats


class SweepResults:
    """The results of a sweep, as `run` and `open_sweep` return them. A notebook shows its tables.

    >>> spec = {"sweep": "tiny", "data": "toy-mixture", "train": {"steps": 2}, "metrics": "mcc"}
    >>> spec |= {"tuning_seeds": 1, "report": {"figures": False}}
    >>> results = run(spec | {"methods": {"vae": {"kl": {"beta": [1, 4]}}}}, in_process=True)
    >>> results.trials["seed"].value_counts().to_dict(), results.table["configurations"].tolist()
    ({1000: 2, 0: 1}, [2])
    """

    def __init__(self, summary: Summary) -> None:
        self.summary, self.name = summary, summary.sweep.name

    @property
    def complete(self) -> bool:
        """Whether every trial is done and has all its scores."""
        return self.summary.complete

    @property
    def trials(self) -> pd.DataFrame:
        """A data frame with a row for each trial and method, with its settings and scores, as in `trials.csv`."""
        return self.summary.results.trials.drop(columns="recipe", errors="ignore")

    @property
    def table(self) -> pd.DataFrame:
        """A data frame with a row for each dataset, correlation, method and score, as in `table.csv`."""
        return self.summary.table.copy()

    @property
    def scores(self) -> pd.DataFrame:
        """A data frame of every score, at every kept step and on every distribution, as in `scores.csv`."""
        return self.summary.results.scores.copy()

    def best(
        self,
        score: str | None = None,
        *,
        method: str | None = None,
        correlation: str | None = None,
        dataset: str | None = None,
    ) -> TrainedModel:
        """Return the best model: the best seed of the method that leads the table.

        For the table's first score, this is `best_trial` in `table.csv`, and MLflow tags it `winner`.

        Args:
            score: The score that ranks the methods and their seeds. The default is the table's first.
            method: Look only at this method. A method that trains nothing, such as PCA, is
                returned only if you name it here, or if the sweep trained nothing.
            correlation: Look only at this correlation.
            dataset: Look only at this dataset.
        """
        results, cells, sweep = self.summary.results, self.summary.cells, self.summary.sweep
        name, keys = choose("score", score or cells.score, results.metrics), list(cells.groups)
        for at, label in enumerate((dataset, correlation, method)):
            if label is not None:
                chosen = choose(CELL[at], label, dict.fromkeys(key[at] for key in keys))
                keys = [key for key in keys if key[at] == chosen]
        if method is None:  # the model that is asked for is one that can encode new rows
            trained = {arm.cell for arm in sweep.arms if arm.candidate.is_trained}
            keys = [key for key in keys if key in trained] or keys
        winners = {key: trial for key in keys if (trial := cells.best_trial(key, name))}
        if not winners:
            raise InputError(
                f"no trial that you asked for has the score {name} yet; run the sweep to its end"
            )
        best = max(
            winners, key=lambda key: results.sign(name) * float(cells.cell(key, name).center())
        )
        return TrainedModel(sweep, self.summary.store, winners[best])

    def trial(self, trial_id: str) -> TrainedModel:
        """Return the model of one trial, by the id that `trials` and the report show."""
        trials = self.summary.sweep.trials
        if (
            trial_id not in trials
            and (trial_id := self.summary.store.current_id(trial_id)) not in trials
        ):
            raise InputError(f"{self.name} has no trial {trial_id!r}; `trials` lists its ids")
        return TrainedModel(self.summary.sweep, self.summary.store, trial_id)

    def __repr__(self) -> str:
        tables, notes = map(formats.plain, self.summary.tables), self.summary.notes
        return "\n\n".join([*tables, "\n".join(notes), " ".join(opening(self.summary))])

    def _repr_html_(self) -> str:
        parts = [f"<p>{escape(' '.join(opening(self.summary)))}</p>"]
        for table in self.summary.tables:
            frame = pd.DataFrame(table.rows, columns=table.header)
            parts += [f"<b>{escape(table.title)}</b>", frame.to_html(index=False)]
        return "".join([*parts, *(f"<div>{escape(note)}</div>" for note in self.summary.notes)])
