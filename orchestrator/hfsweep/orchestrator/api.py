"""What Python users call. The commands call it too."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.driver.display import Display
from hfsweep.orchestrator.driver.options import RunOptions
from hfsweep.orchestrator.driver.surroundings import surroundings_kept
from hfsweep.orchestrator.planning.changes import set_aside
from hfsweep.orchestrator.planning.estimate import Estimate, estimate
from hfsweep.orchestrator.planning.limits import require_memory
from hfsweep.orchestrator.planning.understanding import explained
from hfsweep.orchestrator.report.statistics.results import read_results
from hfsweep.orchestrator.report.summary import Summary, summarize
from hfsweep.orchestrator.report.sweep_results import SweepResults
from hfsweep.orchestrator.settings import pull_hint
from hfsweep.orchestrator.spec.document import bundled_names
from hfsweep.orchestrator.spec.load import Spec, StoredSpec, restyled
from hfsweep.orchestrator.spec.loaded import LoadedSpec
from hfsweep.orchestrator.store.choices import Sweep
from hfsweep.orchestrator.store.migration.adoption import adopt_earlier_trials
from hfsweep.orchestrator.store.migration.former_defaults import defaults_notice
from hfsweep.orchestrator.store.outputs import Outputs
from hfsweep.orchestrator.store.removal import others_holdings
from hfsweep.orchestrator.store.status import Status
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.sweeps import SweepRecord
from hfsweep.orchestrator.tuning.tuner import Tuner, load_spec, settled

if TYPE_CHECKING:
    from hfsweep.orchestrator.report.build import Report

__all__ = [
    "RunOptions",
    "drive",
    "find_sweep",
    "load_results",
    "losing_trials",
    "open_sweep",
    "plan",
    "report",
    "run",
    "sync",
    "winning_trials",
]


def run(
    spec: Spec,
    overrides: Sequence[str] = (),
    *,
    store: object = None,
    in_process: bool = False,
    retry_failed: bool = False,
    verbose: bool = False,
) -> SweepResults:
    """Train and score what the store lacks of a sweep, write its report, and bring MLflow up to date.

    Args:
        spec: A dict, a YAML file, or the name of a bundled spec or of a stored sweep. In a dict,
            a class may stand wherever a component's name does.
        overrides: Changes to it, such as "train.steps=100".
        store: A folder or an s3:// address. Default: `HFSWEEP_STORE`, or `runs`.
        in_process: Work without Ray, where a debugger and a notebook's own classes can be used.
        retry_failed: Redo failed trials and scores.
        verbose: Show Ray's and the workers' output.

    >>> spec = {"sweep": "tiny", "data": "toy-mixture", "train": {"steps": 2}, "metrics": "mcc"}
    >>> spec |= {"report": {"figures": False}}
    >>> run(spec | {"methods": {"vae": {"kl": {}}}}, in_process=True).complete
    True
    """
    options = RunOptions(in_process, retry_failed, verbose)
    summary, _ = drive(spec, overrides, Store(store), options, lambda summary: None)
    return SweepResults(summary)


def open_sweep(name: Spec, store: object = None) -> SweepResults:
    """A sweep as it last ran, from its record: neither its YAML file nor its data is needed.

    A spec, as a dict or a file, gives what the store has of that spec.

    >>> spec = {"sweep": "tiny", "data": "toy-mixture", "train": {"steps": 2}, "metrics": "mcc"}
    >>> spec |= {"report": {"figures": False}}
    >>> _ = run(spec | {"methods": {"vae": {"kl": {}}}}, in_process=True)
    >>> open_sweep("tiny").table["method"].tolist()
    ['vae']
    """
    with surroundings_kept():
        opened = Store(store).check()
        sweep = find_sweep(name, (), opened)
        return SweepResults(opened.undisturbed(partial(summarize, store=opened), sweep))


def drive(
    spec: Spec,
    overrides: Sequence[str],
    store: Store,
    options: RunOptions,
    show_table: Callable[[Summary], None],
) -> tuple[Summary, Status]:
    from hfsweep.orchestrator.driver.run import Driver  # slow to import

    with surroundings_kept():
        display = Display()
        return Driver(_load(spec, overrides, store, display.say), options, display).run(show_table)


def plan(
    spec: Spec, overrides: Sequence[str], store: Store, say: Callable[[str], None]
) -> Estimate:
    return estimate(_load(spec, overrides, store, say))


def load_results(spec: Spec, overrides: Sequence[str] = (), store: object = None) -> pd.DataFrame:
    """A spec's `trials.csv` as a data frame, read from the store as it is now.

    >>> load_results("quickstart")["status"].unique().tolist()
    ['waiting']
    """
    opened = Store(store).check()
    sweep = _tuner(load_spec(spec, overrides), opened).sweep
    return read_results(sweep, opened).trials.drop(columns="recipe")


def _load(spec: Spec, overrides: Sequence[str], store: Store, say: Callable[[str], None]) -> Tuner:
    store.check()
    require_memory(loaded := load_spec(_stored(spec, store, say) or spec, overrides))
    tuner = _tuner(loaded := explained(loaded), store)
    for note in filter(
        None,
        (
            *loaded.notes,
            *loaded.cautions,
            defaults_notice(loaded, tuner.sweep, store.sweep(tuner.spec.name)),
        ),
    ):
        say(note)
    return tuner


def _stored(spec: Spec, store: Store, say: Callable[[str], None]) -> StoredSpec | None:
    """If `spec` names a sweep in the store. A file or a bundled spec of that name goes first."""
    if isinstance(spec, Mapping) or os.path.isfile(spec):
        return None
    if not (sweep := store.sweep(str(spec)).load()):
        return None
    plan = sweep.plan
    if str(spec) in bundled_names():
        if not plan.trusted:
            say(f"This is the bundled spec {spec}. To run the imported one, import it with --name.")
        return None
    has_plugins = plan.plugins and plan.trusted
    return StoredSpec(plan, Path(store.snapshot(plan.plugins).folder()) if has_plugins else None)


def _tuner(spec: LoadedSpec, store: Store) -> Tuner:
    store.files = adopt_earlier_trials(spec, store.files)
    return Tuner(spec, store)


def _restyled(stored: Sweep, overrides: Sequence[str]) -> Sweep | None:
    """None if the overrides could change which trials it needs. What was chosen among its shown
    seeds is opened again, as it may be chosen by another score or statistic now."""
    if not (plan := restyled(stored.plan, overrides)):
        return None
    before, choices = stored.plan.report, []
    for choice in stored.choices:
        scores = {ground.score for ground in choice.grounds if ground.seeds == "tuning"}
        if scores - {*plan.report.scores[:1]} and plan.report.scores[:1] != before.scores[:1]:
            return None
        is_settled = all(ground.seeds in ("tuning", "pilot") for ground in choice.grounds)
        choices.append(replace(choice, is_final=choice.is_final and is_settled))
    return Sweep(plan, tuple(choices), stored.former)


def find_sweep(target: Spec, overrides: Sequence[str], store: Store) -> Sweep:
    """Of a spec's file; or else the sweep of that name; or else of a bundled spec."""
    is_name = not (isinstance(target, Mapping) or os.path.isfile(target))
    stored = store.sweep(str(target)).load() if is_name else None
    if stored and (sweep := _restyled(stored, overrides) if overrides else stored):
        return store.undisturbed(partial(settled, store=store), sweep)
    try:
        tuner = _tuner(load_spec(target, overrides), store)
        if notice := defaults_notice(tuner.spec, tuner.sweep, store.sweep(tuner.spec.name)):
            Display().say(notice)
        if (hint := pull_hint(tuner.spec.name)) and all(
            state.untrained for state in store.states(tuner.sweep.targets).values()
        ):
            Display().say(f"Your store has no results of {tuner.spec.name}.{hint}")
        return tuner.sweep
    except InputError as error:
        names = [record.name for record in store.sweeps()]
        is_sweep = is_name and (names or pull_hint())
        if not (is_sweep and str(error).startswith(("unknown spec", f"{target}: no such"))):
            raise
        if stored:
            raise InputError(
                f"{target} is a stored sweep, in which --set can only change how results are shown, "
                "as in report.statistic=mean-sd. This change could affect which trials are needed "
                "or chosen, so pass it to `hfsweep run`, or give the sweep's YAML file."
            ) from None
        if target in names:
            raise InputError(
                f"the store lacks the spec of {target}. Give its YAML file instead of its name."
            ) from None
        if Path(str(target)).suffix:
            raise
        raise store.unknown_sweep(str(target)) from None


def report(sweep: Sweep, store: Store, out: Path | None, force: bool = False) -> Summary:
    """Into the folder `out`, or else into the store."""
    from hfsweep.orchestrator.report.build import build_report  # slow to import

    sweep, built = store.undisturbed(lambda now: (now, build_report(summarize(now, store))), sweep)
    if out:
        Outputs("report", store.identity.id, sweep.name, force=force).write_all(out, built.files)
    else:
        _save(built, sweep, store)
    return built.summary


def _save(built: "Report", sweep: Sweep, store: Store) -> None:
    record = store.check(create=True).sweep(sweep.name)
    if earlier := set_aside(sweep, store):
        earlier.keep(store)
        Display().say(earlier.notice())
    if not record.load():
        record.save(sweep)
    record.save_report(built.files)


def sync(sweep: Sweep, store: Store, say: Callable[[str], None]) -> bool:
    from hfsweep.orchestrator.report.build import build_report  # slow to import
    from hfsweep.orchestrator.tracking.tracker import Tracker

    def refuse(holder: str) -> None:
        raise BlockingIOError(
            f"{holder} is running this sweep, and keeps MLflow up to date itself."
        )

    tracker = Tracker(sweep, store, say)
    with store.check(create=True).sweep(sweep.name).lease(refuse):
        return tracker.finish(build_report(summarize(sweep, store)))


def losing_trials(record: SweepRecord, store: Store) -> set[str]:
    """The sweep's finished trials that have weights, and that no sweep needs or shows as a cell's best."""
    sweep = find_sweep(record.name, (), store)
    losers = {
        key for key in (*sweep.trials, *sweep.former) if store.trial(key).kept_steps()
    } - _needed(sweep, store)
    for name, held in others_holdings(record, store).items():
        if held.trials & losers:
            other = store.sweep(name).load()
            is_idle = not store.sweep(name).driver()
            losers -= _needed(settled(other, store), store) if other and is_idle else held.trials
    return losers


def winning_trials(sweep: Sweep, store: Store) -> set[str]:
    """The best of each cell of the table."""
    return {*summarize(settled(sweep, store), store).table.get("best_trial", ())}


def _needed(sweep: Sweep, store: Store) -> set[str]:
    summary = summarize(sweep, store)
    trials = summary.results.trials
    unfinished = trials.loc[(trials["status"] != "done") | (trials["reason"] != ""), "trial_id"]
    return {*unfinished, *summary.table.get("best_trial", ())}
