"""Reading a spec whose configurations another sweep has chosen."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from hfsweep.orchestrator.planning.racing import with_rankings
from hfsweep.orchestrator.planning.searching import with_finalists
from hfsweep.orchestrator.report.results import CELL, read_results
from hfsweep.orchestrator.report.summary import summarize
from hfsweep.orchestrator.spec.describe import manifest_of
from hfsweep.orchestrator.spec.load import Spec, load_sweep
from hfsweep.orchestrator.spec.sweep import Arm, Sweep
from hfsweep.orchestrator.spec.varied import label_of
from hfsweep.orchestrator.store.migration.adoption import adopt_earlier_trials
from hfsweep.orchestrator.store.store import Store


def load_tuned(store: Store, spec: Spec, overrides: Sequence[str] = ()) -> Sweep:
    """With `tuned_on`, each cell keeps the configuration that the cell of the same labels chose there."""
    store.files = adopt_earlier_trials(sweep := load_sweep(spec, overrides), store.files)
    sweep = with_finalists(sweep, store)
    if not (item := sweep.tuned_on):
        return with_rankings(sweep, store)
    name = item.label()
    if name == sweep.name or not (pilot := store.sweep(name).manifest()):
        raise item.error(f"the store has no other sweep named {name}; run that first")
    summary = summarize(pilot, store)
    if summary.table.empty or summary.table["unfinished"].any():
        raise item.error(f"{name} is not finished; run it to its end first")
    if pilot.report.selection == "per-seed":
        raise item.error(f"{name} chooses per seed, and so no one configuration")
    chosen = summary.table.drop_duplicates(CELL).set_index(CELL)["configuration"].to_dict()
    cells: dict[tuple[str, str, str], list[Arm]] = {}
    for arm in sweep.arms:
        cells.setdefault((arm.dataset, arm.correlation, arm.method), []).append(arm)
    kept = []
    for cell, arms in cells.items():
        matches = [arm for arm in arms if len(arms) == 1 or _has(arm, chosen.get(cell, ""))]
        if len(matches) != 1:
            found = f"chose {chosen[cell]}" if chosen.get(cell) else "chose nothing"
            raise item.error(
                f"for {', '.join(cell)}, {name} {found}, which is not one of this spec's configurations"
            )
        kept += matches
    note = f"Each cell's configuration was chosen in the sweep {name}"
    tuned = replace(sweep, arms=tuple(kept), passed_over=sweep.arms)
    if shared := len(tuned.trials.keys() & pilot.trials.keys()):
        note += (
            f"; warning: on {shared:,} of the very trials shown here, so give this spec other seeds"
        )
    return replace(tuned, cautions=(f"{note}.",))


def _has(arm: Arm, configuration: str) -> bool:
    names = [name for name in arm.settings if f" {name}=" in f" {configuration}"]
    return bool(configuration) and configuration == label_of(arm.settings, names)


def load_results(spec: Spec, overrides: Sequence[str] = (), store: object = None) -> pd.DataFrame:
    """A spec's `trials.csv` as a data frame, read from the store as it is now.

    >>> load_results("quickstart")["status"].unique().tolist()
    ['waiting']
    """
    opened = Store(store).check()
    manifest = manifest_of(load_tuned(opened, spec, overrides))
    return read_results(manifest, opened).trials.drop(columns="recipe")
