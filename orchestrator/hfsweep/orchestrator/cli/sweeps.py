"""Commands that take a spec, or a sweep's name."""

import sys
from bdb import BdbQuit
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.cli.common import (
    AsJson,
    Force,
    Overrides,
    Spec,
    default_store,
    print_json,
    print_table,
    say,
)

if TYPE_CHECKING:
    from hfsweep.orchestrator.report.summary import Summary

app = typer.Typer()
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Redo failed trials and scores.")]
SpecOrName = Annotated[str, typer.Argument(help="A spec, or the name of a sweep as it last ran.")]


@app.command()
def plan(spec: Spec, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Check a spec, and count its trials, disk and hours."""
    from hfsweep.orchestrator import api

    estimate = api.plan(spec, overrides or (), default_store(), say)
    print_json(estimate.as_json()) if as_json else print(estimate.text())


@app.command()
def run(
    spec: Spec,
    overrides: Overrides = None,
    retry_failed: RetryFailed = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show Ray's and the workers' output.")
    ] = False,
    in_process: Annotated[
        bool, typer.Option("--in-process", help="Without Ray; breakpoint() in a plug-in works.")
    ] = False,
) -> None:
    """Train and score what is missing, then report."""
    from hfsweep.orchestrator import api
    from hfsweep.orchestrator.tracking import server

    store, options = default_store(), api.RunOptions(in_process, retry_failed, verbose)
    try:
        summary, status = api.drive(spec, overrides or (), store, options, _print_summary)
    except (KeyboardInterrupt, BdbQuit):
        sys.exit("Interrupted. Run again to go on from the last checkpoints.")
    print(f"\nReport: {store.sweep(status.sweep).report_location}")
    print("\n".join([status.line(), *status.failure_lines()]))
    if status.waiting or status.scoring or status.to_search:
        print("Run it again to go on.")
    uri, page = server.public_uri(store), server.sweep_page(status.sweep, store)
    if server.is_server(uri):
        print(f"Browse the runs at {uri.rstrip('/')}{page}")
    else:
        print(f"Browse the runs with `hfsweep ui`, at http://127.0.0.1:5000{page}")
    raise typer.Exit(0 if summary.complete else 1)


@app.command()
def report(
    spec: SpecOrName,
    overrides: Overrides = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder to write to, instead of the store.")
    ] = None,
    force: Force = False,
) -> None:
    """Make tables and figures from the store, of a partial sweep too."""
    from hfsweep.orchestrator import api

    store = default_store().check()
    manifest = api.find_manifest(spec, overrides or (), store)
    _print_summary(summary := api.report(manifest, store, out, force))
    print(f"\nReport: {out or store.sweep(manifest.name).report_location}")
    raise typer.Exit(0 if summary.complete else 1)


def _print_summary(summary: "Summary") -> None:
    from hfsweep.orchestrator.report.opening import opening  # slow to import

    for table in summary.tables:
        print_table(table.title, table.header, table.rows)
    print("\n".join([*summary.notes, "", *opening(summary)]), flush=True)


@app.command()
def sync(spec: SpecOrName, overrides: Overrides = None) -> None:
    """Bring MLflow up to date from the store, or rebuild it."""
    from hfsweep.orchestrator import api
    from hfsweep.orchestrator.tracking import server

    store = default_store().check()
    if not api.sync(api.find_manifest(spec, overrides or (), store), store, print):
        raise typer.Exit(1)
    print(f"MLflow at {server.without_secrets(server.tracking_uri(store))} is up to date.")


@app.command()
def ui(
    sweep: Annotated[str | None, typer.Argument(help="Print only this sweep's address.")] = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
) -> None:
    """Serve MLflow's UI for the store's runs."""
    from hfsweep.orchestrator.tracking import server

    store = default_store().check()
    uri = server.tracking_uri(store)
    if server.is_server(uri):
        print(
            f"MLflow is served at {server.public_uri(store)}{server.sweep_page(sweep, store) if sweep else ''}"
        )
        return
    if not store.sweeps() and not store.mlflow_database.exists():
        raise InputError(f"{store.location} holds no sweep; run one, or set HFSWEEP_STORE")
    server.serve(store, port, sweep)


@app.command()
def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from hfsweep.orchestrator.spec.schema import spec_schema

    print_json(spec_schema())
