"""`fit_on`: metrics that are fitted on the training distribution, and tested on another."""

import io
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter
from sklearn.ensemble import GradientBoostingClassifier

from hfsweep.datasets import InputError
from hfsweep.orchestrator.report.figures import shifts
from hfsweep.orchestrator.report.glossary import fit_sentences
from hfsweep.orchestrator.spec.plan import Plan
from hfsweep.orchestrator.store.migration.former_defaults import defaults_notice
from support.sweeps import report_of, summary_of, sweep_of
from support.vectors import on_vectors

RNG = np.random.default_rng(0)
CLASSES = RNG.integers(2, size=(600, 2))
READINGS = CLASSES[:, :1] + RNG.normal(0, 0.05, (600, 2))  # of a alone
UNEQUAL = "data.0.correlation={name: equal, holdout: [{a: 0, b: 1}, {a: 1, b: 0}]}"


def case(*overrides):
    return on_vectors(
        *("methods={raw: {encoder: raw}}", "metrics=[dci]", "evaluate_on=held-out", UNEQUAL),
        *("report.figures=false", *overrides),
        observations=READINGS,
        factors=CLASSES,
        factor_names=["a", "b"],
    )


def keys(spec):
    return {r.metric: r.key for r in spec.plan.cells[0].candidates[0].requests}


def test_a_probe_of_the_training_rows_gets_a_and_loses_b_as_scikit_learns_does():
    report = report_of(case(), figures=False)
    (found,) = report.summary.results.by_factor.values()
    (stored,) = map(np.load, Path("runs/trials").glob("*/codes-*"))
    fit, test = stored["rows"], stored["rows_test"]
    assert not np.ptp(CLASSES[fit], axis=1).any() and np.ptp(CLASSES[test], axis=1).all()
    trees = (GradientBoostingClassifier().fit(READINGS[fit], each[fit]) for each in CLASSES.T)
    theirs = [t.score(READINGS[test], each[test]) for t, each in zip(trees, CLASSES.T, strict=True)]
    assert [found["dci_informativeness"][name] for name in "ab"] == theirs == [1, 0]
    assert "(fit_on: training)" in " ".join(report.summary.notes)
    assert b"fitted on the training distribution" in report.files["table.tex"]

    again = report_of(case("fit_on=evaluated"), figures=False)  # in the same store
    assert pd.read_csv(io.BytesIO(again.files["trials.csv"]))["dci_informativeness"][0] == 1
    notes = " ".join(again.summary.notes)
    assert "(fit_on: evaluated)" in notes and "fit_on: training" not in notes


def test_only_the_keys_of_scores_that_are_fitted_on_other_rows_change():
    def both(*overrides):
        given = "metrics=[dci, mig]", *overrides
        return [keys(case(*given, f"fit_on={each}")) for each in ("training", "evaluated", "null")]

    training, evaluated, default = both("evaluate_on=none")
    assert default == evaluated
    assert training["mig"] == evaluated["mig"] and training["dci"] != evaluated["dci"]
    training, evaluated, _ = both("evaluate_on=training")
    assert training == evaluated
    assert keys(case("data.0.fit_on=evaluated", "fit_on=training")) == keys(
        case("fit_on=evaluated")
    )


def test_a_search_does_not_take_over_attempts_that_were_fitted_otherwise():
    ranged = "methods={vae: {kl: {beta: {uniform: [1, 2]}}}}"
    first, second = (case(ranged, *more).searches[0] for more in ([], ["fit_on=evaluated"]))
    assert first.id != second.id and first.measures.keys() != second.measures.keys()


def test_a_plan_from_before_fit_on_says_that_it_was_fitted_on_the_scored_rows():
    stored = asdict(case().plan)
    del stored["columns"][0]["shifts"]
    assert "(fit_on: evaluated)" in fit_sentences(TypeAdapter(Plan).validate_python(stored))[0]


def test_an_unknown_value_is_refused():
    with pytest.raises(InputError, match=r"fit_on.*test.*(training|evaluated)"):
        case("fit_on=test")


def test_a_factor_with_one_held_out_value_has_an_accuracy_but_no_correlation():
    one = "data.0.correlation={name: gap, holdout: {a: 0, b: [1, 2]}}"
    factors = RNG.integers(3, size=(600, 2))
    spec = on_vectors(
        *("methods={truth: {encoder: factors}}", "metrics=[dci, r2]", "evaluate_on=held-out", one),
        observations=READINGS,
        factors=factors,
        factor_names=["a", "b"],
    )
    results = summary_of(spec).results
    (found,) = results.by_factor.values()
    assert found["r2"] == pytest.approx({"b": 1})
    assert found["dci_informativeness"] == {"a": 1, "b": 1} and not results.flags
    assert any("left out" in notice and notice.endswith(": a.") for notice in results.notices)


def test_the_figure_has_accuracy_against_the_total_variation():
    spec = case("evaluate_on=[training, none, held-out]", "fit_on=training")
    numbers = shifts.shift(summary_of(spec).cells).numbers
    unequal = np.mean(CLASSES[:, 0] != CLASSES[:, 1])
    assert numbers["shift"].tolist() == pytest.approx([0, unequal, 1])
    assert numbers["value"].tolist() == pytest.approx([100, 100 - 50 * unequal, 50], abs=5)
    assert shifts.shift(summary_of(case("fit_on=evaluated")).cells) is None


@pytest.mark.parametrize(
    ("method", "line"),
    [("{encoder: raw}", "fit_on: evaluated"), ("{top_k: {k: 1}}", "top_k: {auxiliary: 0}")],
)
def test_a_sweep_of_the_former_defaults_is_told_the_line_that_keeps_it(method, line):
    former = case(f"methods.raw={method.replace('k: 1', 'k: 1, auxiliary: 0')}", "fit_on=evaluated")
    earlier = replace(sweep_of(former), plan=replace(former.plan, defaults=2))
    record, now = SimpleNamespace(load=lambda: earlier), case(f"methods.raw={method}")
    assert line in defaults_notice(now, sweep_of(now), record)
    assert defaults_notice(former, sweep_of(former), record) is None
