"""Commands that look after the store."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hfsweep.core.errors import InputError
from hfsweep.core.terminal import say, show
from hfsweep.orchestrator.cli.common import (
    AsJson,
    Force,
    default_store,
    in_bytes,
    print_json,
    print_table,
)
from hfsweep.orchestrator.settings import pull_hint

if TYPE_CHECKING:
    from hfsweep.orchestrator.store.store import Store
    from hfsweep.orchestrator.store.sweeps import SweepRecord

app = typer.Typer()
Name = Annotated[str, typer.Argument(help="A sweep's name, as `hfsweep ls` lists it.")]


def _record(name: str, store: "Store") -> "SweepRecord":
    if not store.sweep(name).exists():
        raise store.unknown_sweep(name)
    return store.sweep(name)


@app.command()
def ls(as_json: AsJson = False) -> None:
    """List the sweeps, with their dates and sizes."""
    from hfsweep.orchestrator.store import removal

    store, rows = default_store().check(), list[dict[str, Any]]()
    sizes = store.trial_sizes()
    for record in store.sweeps():
        sweep, status, held = record.load(), record.status(), removal.holdings(record, store)
        own = held.trials if held else set()
        states = store.states(sweep.targets).values() if sweep else ()
        rows.append(
            {
                "sweep": record.name,
                "last_run": sweep.plan.provenance["time"] if sweep else None,
                "trials": len(sweep.trials) if sweep else len(own),
                "done": sum(s.status == "done" for s in states)
                if sweep
                else status and status.done,
                "bytes": record.size() + sum(sizes.get(trial_id, 0) for trial_id in own),
                "running": bool(record.driver()),
                "git": sweep.plan.provenance["git"] if sweep else None,
            }
        )
    if as_json:
        print_json(rows)
        return
    cells = [
        [
            row["sweep"] + (" (running)" if row["running"] else ""),
            row["last_run"] or "",
            f"{row['done'] or 0:,}/{row['trials']:,}",
            in_bytes(row["bytes"]),
        ]
        for row in rows
    ]
    print_table(f"In {store.location}", ["sweep", "last run", "done", "size"], cells)
    show(
        f"All trials take {in_bytes(sum(sizes.values()))}. A trial that several sweeps share counts "
        "in the size of each."
    )
    if not rows and (hint := pull_hint()):
        show(hint.strip())


@app.command("show")
def show_trial(
    trial: Annotated[str, typer.Argument(help="A trial's id, or its first characters.")],
    as_json: AsJson = False,
) -> None:
    """Show a trial's settings, data, versions and scores."""
    from hfsweep.orchestrator.spec.document import to_yaml

    store = default_store().check()
    known = store.renamed() | {key: key for key in store.trial_ids()}
    matches = sorted({key for name, key in known.items() if name.startswith(trial)})
    if len(matches) != 1:
        raise InputError(
            f"{len(matches) or 'no'} trials in {store.location} begin with {trial!r}. "
            f"Copy an id from the report's trials.csv.{pull_hint()}"
        )
    record, sweeps = store.trial(matches[0]), {}
    for sweep in filter(None, (each.load() for each in store.sweeps())):
        if record.id in sweep.trials:
            arms = [use.arm for use in sweep.trials[record.id]]
            code = {"plugins": sweep.plan.plugin_files} if sweep.plan.plugin_files else {}
            sweeps[sweep.name] = (
                {"cells": [list(a.cell) for a in arms]} | sweep.plan.provenance | code
            )
    facts = record.history() | {"sweeps": sweeps}
    print_json(facts) if as_json else show(to_yaml(facts).rstrip())


@app.command()
def rm(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    weights: Annotated[
        bool,
        typer.Option(
            "--weights",
            help="Keep the sweep, and delete only the weights of trials that are no table cell's best.",
        ),
    ] = False,
) -> None:
    """Remove a sweep from the store.

    This also removes its MLflow runs, and the trials that no other sweep uses. It asks first.
    """
    from hfsweep.orchestrator.store import removal

    store = default_store().check()
    record = _record(name, store)
    with record.idle():
        if weights:
            _drop_weights(record, store, yes)
            return
        removal.require_unneeded(record, store)
        own = removal.only_its_own(record, store).trials
        size = record.size() + sum(store.trial(trial_id).size() for trial_id in own)
        show(
            f"This removes {name}, its report, the MLflow runs that this store made for it, and {len(own):,} trials "
            f"that no other sweep uses ({in_bytes(size)})."
        )
        _confirm(
            yes,
            "With --weights, the scores and the best models would stay, and only other weights "
            "would go.",
        )
        from hfsweep.orchestrator.tracking.tracker import forget_sweep

        try:
            for line in forget_sweep(name, store):
                show(line)
        except Exception as error:  # MLflow is only a view
            say(
                "Its MLflow runs are still there, because MLflow failed with "
                f"{type(error).__name__}. You can delete them in MLflow's UI."
            )
        with store.removal_lease(lambda holder: None):
            removal.remove_sweep(record, store)
    if kept := record.users_files():
        show(
            f"These files stay in {record.report_location}, because hfsweep did not write them: "
            f"{', '.join(kept)}"
        )
    show(f"{name} is removed.")


def _drop_weights(record: "SweepRecord", store: "Store", yes: bool) -> None:
    from hfsweep.orchestrator import api

    agreed = api.losing_trials(record, store)
    size = sum(store.trial(trial_id).weight_bytes() for trial_id in agreed)
    show(
        f"This deletes the weights of {len(agreed):,} trials that are not the best of any "
        f"table cell in any sweep ({in_bytes(size)})."
    )
    _confirm(
        yes, "Their scores stay. If you add a metric later, they will have to be trained again."
    )
    with store.removal_lease(lambda holder: None):
        for trial_id in agreed & api.losing_trials(record, store):
            store.trial(trial_id).drop_weights()
    show("The weights are deleted.")


def _confirm(yes: bool, remark: str) -> None:
    if yes:
        return
    show(remark)
    if not sys.stdin.isatty() or not typer.confirm("Go on?"):
        sys.exit("Nothing was removed. Pass --yes to remove without being asked.")


@app.command()
def export(
    name: Name,
    file: Annotated[
        Path,
        typer.Argument(help="The archive to write: a .tar, .tar.gz, .tar.bz2 or .tar.xz file."),
    ],
    force: Force = False,
    with_data: Annotated[
        bool, typer.Option("--with-data", help="Add the data files that the spec names.")
    ] = False,
) -> None:
    """Write a sweep to an archive, to share or keep it.

    The archive holds its trials and plug-ins, and the sweep that it is `tuned_on`.
    """
    from hfsweep.orchestrator.store import archive

    store = default_store().check()
    if not (sweep := _record(name, store).load()):
        from hfsweep.orchestrator import api

        sweep = api.find_sweep(name, (), store)
    chain = archive.with_pilots(sweep, store)
    count = archive.export_sweeps(chain, store, file, force, with_data)
    names = ", its pilot ".join(each.name for each in chain)
    data = "with the data files that its spec names" if with_data else "but no dataset"
    show(f"{file} holds {names} and {count:,} trials ({in_bytes(file.stat().st_size)}), {data}.")
    if (missing := chain[-1].plan.tuned_on) and not store.sweep(missing).exists():
        say(f"The pilot {missing} is left out, because the store no longer has it.")


@app.command("import")
def import_archive(
    file: Annotated[Path, typer.Argument(help="An archive that `hfsweep export` wrote.")],
    name: Annotated[str | None, typer.Option(help="Import the sweep under this name.")] = None,
    trust_plugins: Annotated[
        bool,
        typer.Option(
            "--trust-plugins",
            help="Let reports and runs use the code of the plug-ins in the archive.",
        ),
    ] = False,
) -> None:
    """Add an exported sweep to the store."""
    from hfsweep.orchestrator.spec.document import Item
    from hfsweep.orchestrator.store import archive

    name = None if name is None else Item(name, name, "--name", 0).label()
    for sweep in archive.import_sweeps(file, default_store(), name, trust_plugins, show):
        show(
            f"{sweep.name} is imported. You can pass that name to `hfsweep report`, "
            "`hfsweep sync` and `hfsweep run`."
        )
        if sweep.plan.plugin_files and not sweep.plan.trusted:
            plugins = ", ".join(sweep.plan.plugin_files)
            show(f"Its plug-ins ({plugins}) will not run without --trust-plugins.")


@app.command()
def verify(
    repair: Annotated[
        bool,
        typer.Option(
            "--repair", help="Remove the damaged files, so that the next run replaces them."
        ),
    ] = False,
) -> None:
    """Find damaged files in the store and in the converted data."""
    from hfsweep.datasets.prepared.checksums import damaged_data, discard

    store = default_store().check()
    found = store.damaged_files(repair)
    for folder in damaged_data():
        found.append(str(folder))
        if repair:
            discard(folder)
    for path in found:
        show(f"damaged: {path}")
    if not found:
        show(
            f"No damage in the {len(store.trial_ids()):,} trials of {store.location}, or in the converted data."
        )
    elif repair:
        show("These files are removed. The next `hfsweep run` replaces them.")
    else:
        sys.exit(
            "Remove these files with `hfsweep verify --repair`. The next `hfsweep run` then "
            "replaces them."
        )
