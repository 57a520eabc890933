"""Commands that take a spec."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hfsweep.orchestrator.cli.common import AsJson, Overrides, Spec, print_json, print_table

if TYPE_CHECKING:
    from hfsweep.orchestrator.report.build import Report
    from hfsweep.orchestrator.spec.sweep import Sweep
    from hfsweep.orchestrator.store.store import Store

app = typer.Typer()
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Redo failed trials and scores.")]


def open_sweep(spec: str, overrides: list[str] | None) -> tuple["Sweep", "Store"]:
    from hfsweep.orchestrator.search.study import with_finalists
    from hfsweep.orchestrator.spec.load import load_sweep
    from hfsweep.orchestrator.store.store import Store

    sweep, store = load_sweep(spec, overrides or ()), Store().check()
    return with_finalists(sweep, store), store


@app.command()
def plan(spec: Spec, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Check a spec, and count its trials, disk and hours."""
    from hfsweep.orchestrator.estimate import estimate

    sweep, store = open_sweep(spec, overrides)
    for note in sweep.notes:
        print(note, file=sys.stderr)
    result = estimate(sweep, store)
    print_json(result.as_json()) if as_json else print(result.text())


@app.command()
def run(
    spec: Spec,
    overrides: Overrides = None,
    retry_failed: RetryFailed = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show Ray's and the workers' output.")
    ] = False,
) -> None:
    """Train and score what is missing, then report."""
    from hfsweep.orchestrator.spec.load import load_sweep
    from hfsweep.orchestrator.store.store import Store

    sweep, store = load_sweep(spec, overrides or ()), Store().check()
    for note in sweep.notes:
        print(note, file=sys.stderr)
    from hfsweep.orchestrator.execution.driver import run_sweep
    from hfsweep.orchestrator.tracking.server import is_server, public_uri

    try:
        status, result = run_sweep(sweep, store, retry_failed, verbose)
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run again to go on from the last checkpoints.")
    _print_report(result, f"{store.location}/{store.sweep(sweep.name).path}/report")
    print("\n".join([status.line(), *status.failure_lines()]))
    if status.waiting or status.scoring or status.to_search:
        print("Run it again to go on.")
    uri = public_uri(store)
    print(f"Browse the runs at {uri}" if is_server(uri) else "Browse the runs with `hfsweep ui`.")
    raise typer.Exit(0 if result.complete else 1)


@app.command()
def report(
    spec: Spec,
    overrides: Overrides = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder to write to, instead of the store.")
    ] = None,
) -> None:
    """Make tables and figures from the store, of a partial sweep too."""
    from hfsweep.orchestrator.report.build import build_report

    sweep, store = open_sweep(spec, overrides)
    result, folder = build_report(sweep, store), store.sweep(sweep.name)
    result.save_to(out) if out else result.save(store.check(create=True).sweep(sweep.name))
    _print_report(result, out or f"{store.location}/{folder.path}/report")
    raise typer.Exit(0 if result.complete else 1)


def _print_report(result: "Report", place: object) -> None:
    for table in result.tables:
        print_table(*table)
    print("\n".join([*result.notes, "", f"Report: {place}"]))


@app.command()
def sync(spec: Spec, overrides: Overrides = None) -> None:
    """Bring MLflow up to date from the store, or rebuild it."""
    from hfsweep.orchestrator.report.build import build_report
    from hfsweep.orchestrator.store.lease import Lease
    from hfsweep.orchestrator.tracking.feeder import Feeder
    from hfsweep.orchestrator.tracking.server import tracking_uri, without_secrets

    sweep, store = open_sweep(spec, overrides)
    uri, lease = tracking_uri(store), Lease(store.check(create=True).sweep(sweep.name))
    lease.acquire(
        lambda holder: sys.exit(f"{holder} is running this sweep, and feeds MLflow itself.")
    )
    try:
        if not Feeder(store, uri, print).finish(sweep, build_report(sweep, store)):
            raise typer.Exit(1)
    finally:
        lease.release()
    print(f"MLflow at {without_secrets(uri)} is up to date.")


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Serve MLflow's UI for the store's runs."""
    from hfsweep.datasets import InputError
    from hfsweep.orchestrator.store.store import Store
    from hfsweep.orchestrator.tracking import server

    store = Store().check()
    uri = server.tracking_uri(store)
    if server.is_server(uri):
        print(f"MLflow is served at {server.without_secrets(uri)}")
        return
    if not store.files.list("sweeps"):
        raise InputError(f"{store.location} holds no sweep; run one, or set HFSWEEP_STORE")
    server.serve(store, port)
