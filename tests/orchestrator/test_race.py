"""Choosing on tuning seeds, by a whole grid or by a race."""

import json
from pathlib import Path

import numpy as np
import pytest

from hfsweep.datasets import InputError
from hfsweep.orchestrator import open_sweep
from hfsweep.orchestrator.report.statistics.samples import Sample, among_the_best, compare
from hfsweep.orchestrator.spec.plan import CellEntry
from hfsweep.orchestrator.spec.settings import Tuning
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tuning.rules import RULES
from hfsweep.orchestrator.tuning.tuner import load_spec
from support.made_up import made_up
from support.sweeps import command, interrupt_once, mlflow_runs, report_csv, sweep_of
from support.vectors import ORACLE, TINY, tiny, write_tiny, written

DEFAULT = {"tuning_seeds": None}
RULE = RULES["tuning-seeds"]
RATES = {"vae": {"kl": {}, "train": {"lr": {"logspace": [1e-5, 1e-1, 9]}}}}
RACE = DEFAULT | {"race": True, "methods": RATES}


def winner_of(scores, race):
    """From `scores` [configurations, tuning seeds]."""
    left = np.arange(len(scores))
    for heat in RULE.schedule(len(scores), CellEntry(None, (), ()), Tuning(race=race)):
        left = left[: heat.size]
        left = left[np.argsort(-RULE.claims(scores[left, : len(heat.seeds)], "mean")[:, 0])]
    return left[0]


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize(
    ("sizes", "race", "statistic"),
    [((20, 1), False, "median"), ((82, 9), True, "median"), ((9, 9), False, "mean")],
)
def test_equal_methods_tie_whatever_their_grids(seeds, sizes, race, statistic):
    rng, runs = np.random.default_rng(seeds), 250

    def cell(size):
        scores = rng.normal(50, 5, (size, 16 + seeds))
        values = scores[None, winner_of(scores, race), 16:]
        return Sample(values, values, RULE, statistic)

    pairs = [[cell(size) for size in sizes] for _ in range(runs)]
    found = [compare(*pair) for pair in pairs]
    differences = np.array([each["difference"] for each in found])
    assert abs(differences.mean()) < 3 * differences.std() / runs**0.5
    assert np.mean([not each["low"] < 0 < each["high"] for each in found]) <= 0.08
    assert np.mean([sum(among_the_best(pair, 1)) == 1 for pair in pairs]) <= 0.08


@pytest.mark.parametrize(("size", "trials"), [(2, 14), (9, 34), (27, 52), (82, 149)])
def test_a_races_count_is_known_before_it_starts(size, trials):
    shown, methods = [*range(9), 1001], {"m": {"kl": {"beta": list(range(1, size + 1))}}}
    spec = RACE | {"methods": methods, "seeds": shown}
    opening = sweep_of(load_spec(TINY | spec))
    ended = made_up(lambda settings, seed: settings["kl.beta"] % 7, **spec).sweep
    assert len(opening.trials) + opening.later == len(ended.trials) == trials
    (choice,) = ended.choices
    assert [each.recipe for each in choice.entrants if each.shown] == [choice.winners[0]]
    assert not set(choice.rounds[-1].seeds) & set(shown)


def test_table_1_as_a_race_takes_under_a_third_of_the_trials():
    assert (
        json.loads(command("plan", "table1-race", "--json").stdout)["trials"] == 6244 < 26_320 / 3
    )


def test_a_grid_chooses_on_other_seeds_and_best_is_mlflows_winner():
    methods = {"vae": {"kl": {"beta": [0.1, 1, 1e300]}}, "alone": {"kl": {"beta": 1}}}
    results = tiny(tuning_seeds=3, methods=methods, seeds=[0, 1, 1000])
    trials = results.trials.query("method == 'vae'")
    tuning, shown = (trials[trials["role"] == role] for role in ("tuning", "shown"))
    assert (set(tuning["seed"]), list(shown["seed"])) == ({1001, 1002, 1003}, [0, 1, 1000])
    assert set(shown["kl.beta"]) == {tuning.groupby("kl.beta")["mcc"].mean().idxmax()}
    assert list(results.trials.query("method == 'alone'")["seed"]) == [0, 1, 1000]
    cell = results.table.iloc[0]
    assert cell["median"] == pytest.approx(100 * shown["mcc"].median())
    assert (cell.n, cell.configurations, cell.failed_in_cell) == (3, 3, 3)

    _, runs = mlflow_runs(f"sqlite:///{Store().mlflow_database}", "small")
    assert runs.keys() == {"summary", *results.trials["trial_id"]}
    assert runs[tuning["trial_id"].iloc[0]].data.tags["role"] == "tuning"
    best = results.best(method="vae").trial_id
    assert best == shown.set_index("trial_id")["mcc"].idxmax()
    assert runs[best].data.tags["winner"] == "toy-mixture none vae"
    assert results.best().trial_id == results.table.nlargest(1, "mean")["best_trial"].item()


@pytest.mark.usefixtures("no_mlflow")
def test_a_race_drops_the_worse_and_ends_alike_after_an_interruption(monkeypatch):
    planned = json.loads(command("plan", write_tiny(**RACE), "--json").stdout)
    results = tiny(store="other", **RACE)
    assert planned["trials"] == len(Store("other").trial_ids()) == 9 * 2 + 3 * 2 + 2
    assert planned["model_steps"] == 6 * planned["trials"]
    race, scores = report_csv("race.csv", store="other"), results.trials.query("role == 'tuning'")
    for number, seeds, kept in ((1, 2, 3), (2, 4, 1)):
        entrants = race[race["round"] == number].set_index("configuration")
        means = scores[scores["seed"] < 1000 + seeds].groupby("configuration")["mcc"].mean()
        assert entrants["mean"].to_dict() == pytest.approx(means[entrants.index].to_dict())
        assert set(entrants.query("outcome != 'dropped'").index) == set(
            entrants.nlargest(kept, "mean").index
        )
    assert (
        race.query("outcome == 'won'")["configuration"].item()
        == results.table["configuration"].item()
    )
    assert "dropped out" in Path("other/sweeps/small/report/report.html").read_text()

    interrupt_once(monkeypatch, at_step=62)  # the first round takes 54
    with pytest.raises(KeyboardInterrupt):
        tiny(**RACE)
    partial = open_sweep("small")
    assert (partial.complete, partial.table["n"].item()) == (False, 0)
    assert "of 26 trials are unfinished" in repr(partial)
    assert tiny(**RACE).table.equals(results.table)
    before = written()
    assert tiny(**RACE).complete and written() == before


@pytest.mark.usefixtures("no_mlflow")
def test_where_lower_is_better_and_where_all_fail():
    methods = RATES | {"lost": {"kl": {"beta": [1e299, 1e300]}}}
    results = tiny(methods=methods, seeds=1, metrics={"reconstruction": {"train_samples": 50}})
    errors = results.trials.query("seed == 1000").set_index("configuration")["reconstruction_error"]
    assert list(results.table["configuration"]) == [errors.idxmin(), ""]
    assert "No configuration of toy-mixture, none, lost" in repr(results)
    assert "Nothing is bold" in repr(results) and not results.table["among_best"].any()


def arms_of(grid):
    return load_spec(TINY | {"methods": {"m": grid}}).plan.cells[0].candidates


@pytest.mark.parametrize(
    ("grid", "labels"),
    [
        ({"kl": {}, "hfs": {"gamma": [0, 3]}}, ["hfs.gamma=0", "hfs.gamma=3"]),
        ([{"kl": {}}, {"tc": {}}], ["terms=gaussian + kl", "terms=gaussian + tc"]),
        ({"kl": {"beta": [1, 1.0000001]}}, ["kl.beta=1", "kl.beta=1.0000001"]),
    ],
)
def test_each_configuration_has_a_label_of_its_own(grid, labels):
    assert [arm.label for arm in arms_of(grid)] == labels


def test_a_configuration_that_failed_on_a_tuning_seed_does_not_win():
    def with_a_lucky_survivor(settings, seed):
        return 0.1 if settings["kl.beta"] == 4 else 1 if seed == 1000 else np.nan

    assert made_up(with_a_lucky_survivor, **DEFAULT).table["configuration"].item() == "kl.beta=4"


def test_the_edges_of_a_grid():
    crossed = {"kl": {"beta": [1, 2, 4]}, "hfs": {"gamma": [0, 3, 9]}}
    edges = {a.label: a.edges for a in arms_of([crossed, {"hfs": {"gamma": [1, 2, 5]}}])}
    assert edges["hfs.gamma=3 kl.beta=2"] == edges["hfs.gamma=0 kl.beta=2"] == ()
    assert edges["hfs.gamma=9 kl.beta=1"] == ("hfs.gamma", "kl.beta")
    assert (edges["hfs.gamma=2"], edges["hfs.gamma=5"]) == ((), ("hfs.gamma",))


@pytest.mark.usefixtures("no_mlflow")
def test_a_winner_at_the_edge_is_marked_and_a_pilot_can_choose_a_weight_of_zero():
    spec = {
        "methods": {"m": {"kl": {}, "hfs": {"gamma": [0, 1e300]}}, "n": {"kl": {"beta": [1, 4]}}}
    }
    tiny(sweep="pilot", **spec)
    results = tiny(
        "report.baseline=m", "report.pooled=true", tuned_on="pilot", seeds=[5, 6], **spec
    )
    assert results.table["configuration"][0] == "hfs.gamma=0"
    assert ["edge" in row[1] for row in results.summary.tables[0].rows] == [False, True]
    for name, end in (("table", "."), ("gains", "."), ("pooled", ", in 1 column")):
        mark = f"lowest or highest that was tried{end}"
        assert mark in Path(f"runs/sweeps/small/report/{name}.tex").read_text()


def test_a_race_needs_tuning_seeds():
    with pytest.raises(InputError, match=r"race: `report\.selection: oracle` uses no tuning seeds"):
        load_spec(TINY | ORACLE | {"race": True})
