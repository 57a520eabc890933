"""Bringing a sweep home from a cluster: `pull` here, and `send` in a job on the cluster's head."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hfsweep.core.errors import InputError
from hfsweep.core.terminal import say, show
from hfsweep.orchestrator.cli.common import Target, default_store, in_bytes, jobs_at, name_of
from hfsweep.orchestrator.settings import jobs_address

if TYPE_CHECKING:
    from hfsweep.orchestrator.executors.ray.jobs import Jobs
    from hfsweep.orchestrator.store.choices import Sweep
    from hfsweep.orchestrator.store.store import Store

app = typer.Typer()
INVENTORY = "inventory.json"


@app.command()
def pull(
    target: Target = None,
    all_weights: Annotated[
        bool,
        typer.Option(
            "--all-weights", help="Bring every trial's weights, and not only each cell's best."
        ),
    ] = False,
    trust_plugins: Annotated[
        bool,
        typer.Option("--trust-plugins", help="Let reports run the code of the sweep's plug-ins."),
    ] = False,
) -> None:
    """Bring a sweep's scores, report and best models from the cluster into your store.

    Only what is new is fetched, so you can repeat it while the sweep runs, or after an interruption.
    """
    if not (address := jobs_address()):
        raise InputError("RAY_ADDRESS is not set, so there is no cluster to pull from.")
    with jobs_at(address) as jobs:
        name = name_of(target)
        if not name or name.startswith("hfsweep-"):
            name = jobs.find(name).metadata["hfsweep.sweep"]
        bring_home(jobs, name, all_weights, lambda plugins: trust_plugins)


def bring_home(jobs: "Jobs", name: str, all_weights: bool, trusts: Callable[[str], bool]) -> None:
    """`trusts` is given the id of the sweep's plug-ins."""
    from hfsweep.orchestrator.driver.display import Display
    from hfsweep.orchestrator.store import transfer

    store, display, received, left = default_store().check(), Display(), 0, True
    record = store.sweep(name)
    command = ["send", *(["--all-weights"] if all_weights else []), "--", name]
    say(f"Asking the cluster for what is new in {name}.")
    while left:
        wanted = {INVENTORY: json.dumps(asdict(transfer.inventory(name, store)))}
        with tempfile.TemporaryDirectory() as folder, jobs.fetch(command, wanted) as offer:
            if not offer.size:
                show(f"The cluster writes to your own store.\nReport: {record.report_location}")
                return
            total, left = received + offer.size + offer.left, offer.left > 0
            with (parcel := Path(folder, "parcel")).open("wb") as file:
                for chunk in offer.chunks:
                    received += file.write(chunk)
                    line = f"{in_bytes(received)} of {in_bytes(total)}"
                    display.show_line(line, received, total)
            display.close()
            sweep = transfer.add_parcel(parcel, name, store, lambda s: _admit(s, store, trusts))
    status = store.counted(sweep)
    show(f"Pulled {in_bytes(received)} of {name} into {store.location}: {status.line()}")
    if status.waiting or status.scoring or status.to_search or not record.report():
        show(f"`hfsweep report {name}` shows what has arrived. Pull again later for the rest.")
    else:
        show(f"Report: {record.report_location}")
    if sweep.plan.plugin_files and not sweep.plan.trusted:
        plugins = ", ".join(sweep.plan.plugin_files)
        show(f"Its plug-ins ({plugins}) will not run without --trust-plugins.")


def _admit(sweep: "Sweep", store: "Store", trusts: Callable[[str], bool]) -> "Sweep":
    """As when a changed spec runs here, the results that it no longer uses keep a dated name."""
    from hfsweep.orchestrator.planning.changes import set_aside

    present, plugins = store.sweep(sweep.name).load(), sweep.plan.plugins
    # Without plug-ins of its own, another spec could still name any function on this machine.
    was_trusted = bool(
        present
        and present.plan.trusted
        and present.plan.plugins == plugins
        and (plugins or present.plan.spec == sweep.plan.spec)
    )
    if earlier := set_aside(sweep, store):
        earlier.keep(store)
        say(earlier.notice())
        store.sweep(sweep.name).save_report({})
    return sweep.with_plan(trusted=was_trusted or trusts(plugins))


@app.command(hidden=True)
def send(name: str, all_weights: bool = False) -> None:
    """Offer what the inventory in the job's folder lacks."""
    from hfsweep.orchestrator import api
    from hfsweep.orchestrator.executors.ray.jobs import offer
    from hfsweep.orchestrator.store import transfer

    store = default_store().check()
    if not (sweep := store.sweep(name).load()):
        raise InputError(f"on the cluster: {store.unknown_sweep(name)}")
    theirs = transfer.Inventory(**json.loads(Path(INVENTORY).read_text()))

    def write(file: Path) -> int:
        if theirs.store == transfer.mark_of(store):
            return 0
        winners = None if all_weights else api.winning_trials(sweep, store)
        return transfer.write_parcel(sweep, store, theirs, winners, file)

    offer(write)
