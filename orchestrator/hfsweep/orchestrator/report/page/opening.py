"""The sentences that open a report: who leads, by how much, how surely, and what to distrust."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hfsweep.core.types import Array
from hfsweep.orchestrator.report.glossary import title_of
from hfsweep.orchestrator.report.statistics.results import CELL
from hfsweep.orchestrator.report.statistics.samples import compare
from hfsweep.orchestrator.report.summary import Summary
from hfsweep.orchestrator.report.tables.layout import column_name, number_forms
from hfsweep.orchestrator.report.tables.notes import listed, missing_baselines
from hfsweep.orchestrator.spec.plan import Cell

MOST_DOUBTS = 3
WIDE_GAP = 10  # between two groups of seeds, in points of a score times 100
FAR_LESS = 20  # points of variance explained
FAR_WORSE = 2  # times a rival's error of reconstruction


class Margin(NamedTuple):
    """A method's difference from a rival, with its 95% interval. Above zero is better."""

    difference: float
    low: float
    high: float


def opening(summary: Summary) -> list[str]:
    """They speak of the table's first score."""
    if summary.table.empty or not (standings := _Standings(summary)).ranked:
        has_failed = not summary.table.empty and summary.table["failed"].all()
        return [
            "No method has a score, as all failed." if has_failed else "No method has a score yet."
        ]
    ranked = standings.ranked
    found = [*map(standings.of_column, ranked)] if len(ranked) <= 2 else [*standings.of_all()]
    found += missing_baselines(summary.cells, summary.scores)
    if doubts := list(standings.doubts()):
        more = "; the notes under the table say more" if len(doubts) > MOST_DOUBTS else ""
        found.append(f"Read this with care: {'; '.join(doubts[:MOST_DOUBTS])}{more}.")
    return found


class _Standings:
    def __init__(self, summary: Summary) -> None:
        self._summary, self._cells = summary, summary.cells
        cells, table = summary.cells, summary.table
        scored = table[(table["score"] == cells.score) & (table["n"] > 0)]
        self._rows = scored.set_index(CELL).to_dict("index")
        self._sign, self._form = cells.results.sign(cells.score), number_forms(table)[cells.score]
        self._units = f"{cells.statistic} {cells.results.label(cells.score)}"
        columns = ([k for k in cells.contenders(each) if k in self._rows] for each in cells.columns)
        self.ranked = [sorted(keys, key=self._merit, reverse=True) for keys in columns if keys]

    def _merit(self, key: Cell) -> float:
        return float(self._sign * self._rows[key][self._cells.statistic])

    def _value(self, key: Cell) -> str:
        return f"{self._rows[key][self._cells.statistic]:{self._form}}"

    def _baselines(self, key: Cell) -> list[Cell]:
        """Those that the spec names, best first. A baseline itself has none."""
        bases = self._cells.base_keys(key) if self._cells.baseline else []
        return sorted((base for base in bases if base in self._rows), key=self._merit, reverse=True)

    def _margin(self, key: Cell, rivals: list[Cell]) -> Margin:
        samples = map(self._cells.cell, [key, *rivals])
        found = compare(*samples, sign=self._sign, at_equal_budget=False)
        ends = (self._sign * found[end] for end in ("low", "high")[:: self._sign])
        return Margin(self._sign * found["difference"], *ends)

    def of_column(self, ranked: list[Cell]) -> str:
        leader, *others = ranked
        start, score = f"On {column_name(*leader[:2])}, {leader[2]}", self._value(leader)
        baselines, form = self._baselines(leader), f"z{self._form}"
        if not (rivals := baselines or others[:1]):
            return f"{start} has a {self._units} of {score}, and no other method has a score."
        margin, rival = self._margin(leader, rivals), rivals[0]
        text = (
            f"{start} leads with a {self._units} of {score}, which is {abs(margin.difference):{form}} "
            f"{'better' if margin.difference >= 0 else 'worse'} than {'the baseline ' if baselines else ''}{rival[2]}"
        )
        if np.isnan(margin.low):
            return f"{text}; with one run there is no interval, so this may be luck."
        text += f" (95% interval {margin.low:{form}} to {margin.high:{form}})"
        level = [key for key in others if self._rows[key]["among_best"]]
        if margin.low <= 0 <= margin.high and rival not in level:
            level.append(rival)
        if level:
            draws = "folds" if self._summary.sweep.plan.datasets[leader.dataset].folds else "seeds"
            return f"{text}, but the {draws} cannot tell it from {listed([k[2] for k in level])}."
        return f"{text}."

    def of_all(self) -> Iterator[str]:
        wins = Counter(ranked[0][2] for ranked in self.ranked).most_common()
        (method, count), rest = wins[0], [f"{name} in {n}" for name, n in wins[1:]]
        if len(rest) > 3:
            rest[2:] = [f"other methods in {sum(n for _, n in wins[3:])}"]
        own = {key: ranked for ranked in self.ranked for key in ranked if key[2] == method}
        has_baseline = all(map(self._baselines, own))
        margins = {
            column_name(*key[:2]): self._margin(key, rivals)
            for key, ranked in own.items()
            if (rivals := self._baselines(key) if has_baseline else [k for k in ranked if k != key])
        }
        if not margins:
            yield f"No column has a second method to compare {method} with."
            return
        yield (
            listed(
                [
                    f"The best {self._units} is that of {method} in {count} of {len(self.ranked)} columns",
                    *rest,
                ]
            )
            + "."
        )
        ahead, behind = (
            sum(each.low > 0 for each in margins.values()),
            sum(each.high < 0 for each in margins.values()),
        )
        ends = (end(margins, key=lambda name: margins[name].difference) for end in (min, max))
        least, most = (f"{margins[name].difference:+z{self._form}} on {name}" for name in ends)
        rival = "the baseline" if has_baseline else "the best other method"
        yield (
            f"The lead of {method} over {rival} runs from {least} to {most}; by the 95% intervals it "
            f"is ahead in {ahead} and behind in {behind}, and {len(margins) - ahead - behind} of "
            f"the {len(margins)} are undecided."
        )

    def doubts(self) -> Iterator[str]:
        """The gravest come first."""
        cells, table, rows = self._cells, self._summary.table, self._rows
        leaders = [ranked[0] for ranked in self.ranked]

        def where(keys: list[Cell]) -> str:
            names = listed([*dict.fromkeys(column_name(*key[:2]) for key in keys)], 3)
            return f" on {names}" if len(self.ranked) > 1 else ""

        def who(keys: list[Cell]) -> str:
            return listed([*dict.fromkeys(key[2] for key in keys)], 3)

        if table["unfinished"].any():
            yield "the sweep is unfinished"
        if keys := [key for key in leaders if 2 * rows[key]["at_chance"] > rows[key]["n"]]:
            yield f"even the leader is at chance{where(keys)}"
        if gaps := {key: gap for key in leaders if (gap := self._reconstructs_worse(key))}:
            key, *others = gaps
            too = f", and so does the leader{where(others)}" if others else ""
            yield f"{key.method} reconstructs far worse than {gaps[key]}{where([key])}{too}"
        if keys := [key for key in leaders if rows[key]["near_repeats"]]:
            yield f"test rows nearly repeat fitted ones{where(keys)}, so the scores may be too high"
        choices = [c for c in cells.sweep.choices if c.flatters]
        if flattered := dict.fromkeys(choice.cell.method for choice in choices):
            yield f"the settings of {listed([*flattered], 3)} were chosen on these very scores, which flatters a grid"
        if failed := table.loc[table["failed_in_cell"] > 0, "method"].unique().tolist():
            yield f"some trials of {listed(failed, 3)} failed"
        for kind, name, caveat in (
            ("untrained", "an untrained model", ""),
            ("raw", "the raw input", ", though some scores favour it for its many values"),
        ):
            if keys := [key for key in leaders if self._is_matched(key, kind)]:
                yield f"{name} scores at least as well as the leader{where(keys)}{caveat}"
        if keys := [key for key in leaders if self._latents(key) > 2 * self._fewest_latents(key)]:
            yield f"{who(keys)} has far more latents than a rival, which by itself moves {title_of(cells.score)}"
        contenders = [key for ranked in self.ranked for key in ranked]
        if cells.results.scale(cells.score) == 100 and (
            keys := [key for key in contenders if in_two_groups(cells.cell(key).shown())]
        ):
            yield f"the seeds of {who(keys)} fall into two groups, which no average describes"
        if keys := [key for key in contenders if rows[key]["at_edge"]]:
            yield f"{who(keys)} may improve if you extend the spec's lists or limits past the chosen end"
        if self._summary.warnings:
            yield "there are warnings under the table"

    def _reconstructs_worse(self, leader: Cell) -> str:
        """The rival that does far better, with both their scores. Empty if there is none."""
        cells = self._cells
        keys = cells.contenders(leader[:2])
        if (score := "variance_explained") not in cells.results.metrics:
            score, keys = (
                "reconstruction_error",
                [k for k in keys if self._loss(k) == self._loss(leader)],
            )
        found = {k: cell for k in keys if (cell := cells.cell(k, score)).seed_count}
        if leader not in found:
            return ""
        values = {key: float(cell.center()) for key, cell in found.items()}
        rival = max(values, key=lambda key: cells.results.sign(score) * values[key])
        own, best = values[leader], values[rival]
        if own >= best - FAR_LESS if score == "variance_explained" else own <= FAR_WORSE * best:
            return ""
        return f"{rival.method} ({cells.results.label(score)} of {own:.1f} against {best:.1f})"

    def _loss(self, key: Cell) -> set[tuple[str, str]]:
        """What the units of its `reconstruction_error` depend on."""
        trials = self._cells.groups[key].reindex(columns=["terms", "model.log_counts"])
        return {(str(terms).partition(" ")[0], str(logs)) for terms, logs in trials.to_numpy()}

    def _is_matched(self, leader: Cell, kind: str) -> bool:
        rows = [
            leader._replace(method=name)
            for name, its in self._cells.references.items()
            if its == kind
        ]
        return any(self._merit(key) >= self._merit(leader) for key in rows if key in self._rows)

    def _latents(self, key: Cell) -> float:
        """NaN if the method does not say."""
        trials = self._cells.groups[key]
        return float(trials["model.latents"].max()) if "model.latents" in trials else np.nan

    def _fewest_latents(self, key: Cell) -> float:
        return float(np.fmin.reduce([*map(self._latents, self._cells.contenders(key[:2]))]))


def in_two_groups(scores: Array) -> bool:
    """Whether one wide gap takes up most of the range, with two or more seeds on each side."""
    ordered = np.sort(scores[np.isfinite(scores)])
    gaps = np.diff(ordered)[1:-1]
    return bool(len(gaps) and gaps.max() > max(WIDE_GAP, 0.75 * np.ptp(ordered)))
