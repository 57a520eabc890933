"""Commands that start, watch and stop a sweep, on a cluster or here."""

import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hfsweep.core.errors import InputError
from hfsweep.core.terminal import say, show
from hfsweep.orchestrator.cli import sweeps
from hfsweep.orchestrator.cli.common import (
    AsJson,
    Overrides,
    Spec,
    Target,
    default_store,
    jobs_at,
    name_of,
    print_json,
)
from hfsweep.orchestrator.cli.pull import bring_home
from hfsweep.orchestrator.settings import in_job, jobs_address

app = typer.Typer()
START_SECONDS = 90  # that `submit` waits to see the cluster accept the sweep


@app.command()
def submit(
    spec: Spec,
    overrides: Overrides = None,
    retry_failed: sweeps.RetryFailed = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="Follow the job to its end, and pull its results.")
    ] = False,
) -> None:
    """Run a sweep as a Ray job that outlives this terminal."""
    if not (address := jobs_address()):
        say("RAY_ADDRESS is not set, so the sweep runs here, in this terminal.")
        return sweeps.run(spec, overrides, retry_failed)
    from hfsweep.orchestrator.tuning.tuner import load_spec

    sweep = load_spec(spec, overrides or ())
    with jobs_at(address) as jobs:
        job = jobs.submit(sweep, (["--retry-failed"] if retry_failed else []))
        deadline = time.monotonic() + START_SECONDS
        show(f"Submitted {job}.\nDashboard: {jobs.dashboard}/#/jobs/{job}")
        for text in jobs.follow(job):
            _relay(text)
            if not wait and (
                "MLflow: " in text or "Waiting for" in text or time.monotonic() > deadline
            ):
                show(
                    "The job goes on without this terminal. See `hfsweep status`, `hfsweep logs` "
                    f"and `hfsweep stop`. `hfsweep pull {sweep.name}` brings its results here."
                )
                break
        code = jobs.exit_status(job)
        if wait and code != 2:  # which says that the cluster refused it
            bring_home(jobs, sweep.name, False, lambda plugins: plugins == sweep.plan.plugins)
    raise typer.Exit(code)


@app.command()
def status(target: Target = None, as_json: AsJson = False) -> None:
    """Show how many trials are done, running, failed and waiting."""

    name = name_of(target)
    if address := jobs_address():
        with jobs_at(address) as jobs:
            if name and name.startswith("hfsweep-"):
                name = jobs.find(name).metadata["hfsweep.sweep"]
            output, code = jobs.ask(
                ["status", *(["--json"] if as_json else []), "--", *filter(None, [name])]
            )
        (sys.stderr if code == 2 else sys.stdout).write(output)
        raise typer.Exit(code)
    store = default_store().check()
    records = [store.sweep(name)] if name else [s for s in store.sweeps() if not s.is_dated]
    found = [each for record in records if (each := store.status_of(record))]
    if not found:
        lack = f"has no sweep{f' named {name!r}' if name else ''} yet."
        raise InputError(
            f"the cluster {lack}"
            if in_job()
            else f"{store.location} {lack} `hfsweep ls` lists its sweeps, and HFSWEEP_STORE "
            "chooses another store."
        )
    if as_json:
        rows = [asdict(each) for each in found]
        print_json(rows[0] if name else rows)
    for each in [] if as_json else found:
        at_rest = "finished" if each.complete else "not running"
        state = f"run by {each.driver}" if each.driver else at_rest
        show("\n".join([f"{each.sweep} ({state}): {each.line()}", *each.failure_lines()]))
    raise typer.Exit(0 if all(each.complete for each in found) else 1)


@app.command()
def logs(
    target: Target = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the job ends.")
    ] = False,
) -> None:
    """Print a submitted sweep's log."""

    if not (address := jobs_address()):
        raise InputError(
            "RAY_ADDRESS is not set, so there is no cluster to ask. A local run writes its log "
            "to its own terminal."
        )
    with jobs_at(address) as jobs:
        job = jobs.find(name_of(target)).submission_id
        for text in jobs.follow(job) if follow else [jobs.log(job)]:
            _relay(text)


@app.command()
def stop(target: Target = None) -> None:
    """Stop a sweep at a checkpoint."""

    if address := jobs_address():
        with jobs_at(address) as jobs:
            name = jobs.find(name_of(target)).metadata["hfsweep.sweep"]
            while not (job := jobs.find(name)).status.is_terminal():  # a second one may be waiting
                jobs.stop(job.submission_id)
    else:
        name = _stop_here(name_of(target))
    show(f"{name} is stopped. Run or submit it again to continue.")


@app.command()
def shell_init(
    folder: Annotated[
        Path | None,
        typer.Option(help="Where to put the `ray` wrapper. The default is your cache folder."),
    ] = None,
) -> None:
    """Make `ray submit SPEC` work in your shell.

    Use it as: eval "$(hfsweep shell-init)"
    """

    # That module is also run as a program, which must not find itself imported at start-up.
    from hfsweep.orchestrator.cli.ray_wrapper import install

    sys.stdout.write(install(folder) + "\n")  # for the shell, and so exactly as it is


def _relay(log: str) -> None:
    """The job has made its own text printable, and Ray's colours are meant."""
    sys.stdout.write(log)
    sys.stdout.flush()


def _stop_here(name: str | None) -> str:
    """Stop the running sweep, and wait until its driver has ended."""
    running = [
        each
        for each in default_store().check().sweeps()
        if name in (None, each.name) and each.driver()
    ]
    if not running:
        raise InputError(f"{name} is not running" if name else "no sweep is running")
    if len(running) > 1:
        names = ", ".join(record.name for record in running)
        raise InputError(f"several sweeps are running. Name one of {names}.")
    while running[0].driver():
        running[0].withdraw_tokens()
        time.sleep(0.5)
    return running[0].name
