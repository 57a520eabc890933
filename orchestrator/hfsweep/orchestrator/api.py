"""What Python users call. The commands call it too."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hfsweep.core.errors import InputError, unknown
from hfsweep.orchestrator.driver.display import Display
from hfsweep.orchestrator.driver.options import RunOptions
from hfsweep.orchestrator.driver.surroundings import surroundings_kept
from hfsweep.orchestrator.planning.changes import defaults_notice, set_aside
from hfsweep.orchestrator.planning.estimate import Estimate, estimate
from hfsweep.orchestrator.planning.limits import require_memory
from hfsweep.orchestrator.planning.understanding import explained
from hfsweep.orchestrator.report.summary import Summary, summarize
from hfsweep.orchestrator.report.sweep_results import SweepResults
from hfsweep.orchestrator.report.tuned import load_tuned
from hfsweep.orchestrator.spec.describe import manifest_of
from hfsweep.orchestrator.spec.load import Spec
from hfsweep.orchestrator.spec.manifest import Manifest
from hfsweep.orchestrator.spec.restyled import restyled
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.store.outputs import Outputs
from hfsweep.orchestrator.store.removal import others_holdings
from hfsweep.orchestrator.store.status import Status
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.sweeps import SweepRecord

if TYPE_CHECKING:
    from hfsweep.orchestrator.report.build import Report

__all__ = [
    "RunOptions",
    "drive",
    "find_manifest",
    "losing_trials",
    "open_sweep",
    "plan",
    "report",
    "run",
    "sync",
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
        spec: A dict, a YAML file, or the name of a bundled spec. In a dict, a class may stand
            wherever a component's name does.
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
        return SweepResults(summarize(find_manifest(name, (), opened), opened))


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
        sweep = _load(spec, overrides, store, display.say)
        return Driver(sweep, store, options, display).run(show_table)


def plan(
    spec: Spec, overrides: Sequence[str], store: Store, say: Callable[[str], None]
) -> Estimate:
    return estimate(_load(spec, overrides, store, say), store)


def _load(spec: Spec, overrides: Sequence[str], store: Store, say: Callable[[str], None]) -> Sweep:
    sweep = load_tuned(store.check(), spec, overrides)
    require_memory(sweep)
    sweep = explained(sweep, store)
    for label, settings in sweep.fitted.items():
        say(f"{label}: unless the spec says otherwise, data of this size gets {settings}.")
    for note in filter(None, (*sweep.notes, *sweep.cautions, defaults_notice(sweep, store))):
        say(note)
    return sweep


def find_manifest(target: Spec, overrides: Sequence[str], store: Store) -> Manifest:
    """Of a spec's file; or else of the sweep of that name; or else of a bundled spec."""
    is_name = not (isinstance(target, Mapping) or os.path.isfile(target))
    stored = store.sweep(str(target)).manifest() if is_name else None
    if stored and (manifest := restyled(stored, overrides) if overrides else stored):
        return manifest
    try:
        return manifest_of(load_tuned(store, target, overrides))
    except InputError as error:
        names = [record.name for record in store.sweeps()]
        if not (
            is_name and names and str(error).startswith(("unknown spec", f"{target}: no such"))
        ):
            raise
        if stored:
            raise InputError(
                f"{target} is a stored sweep, in which --set can only change how results are shown, "
                "as in report.statistic=mean-sd. This change could affect which trials are needed "
                "or chosen, so give the sweep's YAML file instead of its name."
            ) from None
        if target in names:
            raise InputError(
                f"the store lacks the spec of {target}. Give its YAML file instead of its name."
            ) from None
        if Path(str(target)).suffix:
            raise
        raise unknown("sweep", target, names) from None


def report(manifest: Manifest, store: Store, out: Path | None, force: bool = False) -> Summary:
    """Into the folder `out`, or else into the store."""
    from hfsweep.orchestrator.report.build import build_report  # slow to import

    summary = summarize(manifest, store)
    built = build_report(summary)
    if out:
        Outputs("report", store.identity.id, manifest.name, force=force).write_all(out, built.files)
    else:
        _save(built, manifest, store)
    return summary


def _save(built: "Report", manifest: Manifest, store: Store) -> None:
    record = store.check(create=True).sweep(manifest.name)
    if notice := defaults_notice(manifest, store):
        Display().say(notice)
    if earlier := set_aside(manifest, store):
        earlier.keep(store)
        Display().say(earlier.notice())
    if not record.manifest():
        record.save_manifest(manifest)
    record.save_report(built.files)


def sync(manifest: Manifest, store: Store, say: Callable[[str], None]) -> bool:
    from hfsweep.orchestrator.report.build import build_report  # slow to import
    from hfsweep.orchestrator.tracking.tracker import Tracker

    def refuse(holder: str) -> None:
        raise BlockingIOError(
            f"{holder} is running this sweep, and keeps MLflow up to date itself."
        )

    tracker = Tracker(manifest, store, say)
    with store.check(create=True).sweep(manifest.name).lease(refuse):
        return tracker.finish(build_report(summarize(manifest, store)))


def losing_trials(record: SweepRecord, store: Store) -> set[str]:
    """The sweep's finished trials that have weights, and that no sweep needs or shows as a cell's best."""
    manifest = find_manifest(record.name, (), store)
    losers = {key for key in manifest.trials if store.trial(key).kept_steps()} - _needed(
        manifest, store
    )
    for name, held in others_holdings(record, store).items():
        if held.trials & losers:
            other = store.sweep(name).manifest()
            is_idle = not store.sweep(name).driver()
            losers -= _needed(other, store) if other and is_idle else held.trials
    return losers


def _needed(manifest: Manifest, store: Store) -> set[str]:
    summary = summarize(manifest, store)
    trials = summary.results.trials
    unfinished = trials.loc[(trials["status"] != "done") | (trials["reason"] != ""), "trial_id"]
    return {*unfinished, *summary.table.get("best_trial", ())}
