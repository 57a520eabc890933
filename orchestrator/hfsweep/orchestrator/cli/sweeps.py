"""Commands that take a spec, or a sweep's name."""

import gc
import sys
from bdb import BdbQuit
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hfsweep.core.errors import InputError
from hfsweep.core.terminal import say, show
from hfsweep.orchestrator.cli.common import (
    AsJson,
    Force,
    Overrides,
    default_store,
    print_json,
    print_table,
)
from hfsweep.orchestrator.settings import in_job, pull_hint

if TYPE_CHECKING:
    from hfsweep.orchestrator.report.summary import Summary

app = typer.Typer()
RetryFailed = Annotated[
    bool, typer.Option("--retry-failed", help="Try failed trials and scores again.")
]
ToRun = Annotated[
    str,
    typer.Argument(
        help="A sweep's YAML file, the name of a bundled one such as `quickstart`, or the name of "
        "a sweep in the store."
    ),
]
SpecOrName = Annotated[
    str, typer.Argument(help="A sweep's YAML file, or the name of a sweep in the store.")
]


@app.command()
def plan(spec: ToRun, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Check a spec, and estimate its trials, disk space and time.

    Nothing is trained or downloaded, and Ray is not started.
    """
    from hfsweep.orchestrator import api

    estimate = api.plan(spec, overrides or (), default_store(), say)
    print_json(estimate.as_json()) if as_json else show(estimate.text())


@app.command()
def run(
    spec: ToRun,
    overrides: Overrides = None,
    retry_failed: RetryFailed = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show Ray's and the workers' output.")
    ] = False,
    in_process: Annotated[
        bool,
        typer.Option(
            "--in-process",
            help="Work in this process, without Ray, so that a debugger can be used.",
        ),
    ] = False,
) -> None:
    """Train and score a sweep, and write its report.

    Finished trials are never repeated, so you can resume or extend a sweep by running it again.
    """
    from hfsweep.orchestrator import api
    from hfsweep.orchestrator.tracking import server

    store, options = default_store(), api.RunOptions(in_process, retry_failed, verbose)
    try:
        summary, status = api.drive(spec, overrides or (), store, options, _print_summary)
    except (KeyboardInterrupt, BdbQuit):
        sys.exit("Interrupted. Run the sweep again to continue from its last checkpoints.")
    if in_job():  # the store's path may mean nothing where the log is read
        show(f"\nThe report is on the cluster. `hfsweep pull {status.sweep}` brings it to you.")
    else:
        show(f"\nReport: {store.sweep(status.sweep).report_location}")
    show("\n".join([status.line(), *status.failure_lines()]))
    if status.has_work_left:
        show("The sweep is not finished. Run it again to continue.")
    uri, page = server.public_uri(store), server.sweep_page(status.sweep, store)
    if server.is_server(uri):
        show(f"Browse the runs at {uri.rstrip('/')}{page}")
    else:
        show(f"Browse the runs with `hfsweep ui`, at http://127.0.0.1:5000{page}")
    raise typer.Exit(0 if summary.complete else 1)


@app.command()
def report(
    spec: SpecOrName,
    overrides: Overrides = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the report to this folder instead of the store.")
    ] = None,
    force: Force = False,
) -> None:
    """Make a sweep's tables and figures from stored results.

    The sweep need not be finished. Given its name, --set can change how the results are shown, as in
    report.statistic=mean-sd. Any other change needs its YAML file.
    """
    gc.set_threshold(100_000)  # looking for cycles took a sixth of a large sweep's report
    from hfsweep.orchestrator import api

    store = default_store().check()
    sweep = api.find_sweep(spec, overrides or (), store)
    _print_summary(summary := api.report(sweep, store, out, force))
    show(f"\nReport: {out or store.sweep(sweep.name).report_location}")
    raise typer.Exit(0 if summary.complete else 1)


def _print_summary(summary: "Summary") -> None:
    from hfsweep.orchestrator.report.page.opening import opening  # slow to import

    for table in summary.tables:
        print_table(table.title, table.header, table.rows)
    show("\n".join([*summary.notes, "", *opening(summary)]))


@app.command()
def sync(spec: SpecOrName, overrides: Overrides = None) -> None:
    """Bring MLflow up to date from the store, or rebuild it."""
    from hfsweep.orchestrator import api
    from hfsweep.orchestrator.tracking import server

    store = default_store().check()
    if not api.sync(api.find_sweep(spec, overrides or (), store), store, show):
        raise typer.Exit(1)
    show(f"MLflow at {server.without_secrets(server.tracking_uri(store))} is up to date.")


@app.command()
def ui(
    sweep: Annotated[str | None, typer.Argument(help="Print only this sweep's address.")] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to serve on.")] = 5000,
) -> None:
    """Browse the store's runs in MLflow's UI."""
    from hfsweep.orchestrator.tracking import server

    store = default_store().check()
    uri = server.tracking_uri(store)
    if server.is_server(uri):
        show(
            f"MLflow is served at {server.public_uri(store)}{server.sweep_page(sweep, store) if sweep else ''}"
        )
        return
    if not store.sweeps() and not store.mlflow_database.exists():
        raise InputError(
            f"{store.location} holds no sweep. Run one first, or set HFSWEEP_STORE to your store."
            f"{pull_hint()}"
        )
    server.serve(store, port, sweep)


@app.command()
def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from hfsweep.orchestrator.cli.schema import spec_schema

    print_json(spec_schema())
