"""Arguments and output that several commands share."""

import json
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hfsweep.core.terminal import printable, show

if TYPE_CHECKING:
    from hfsweep.orchestrator.executors.ray.jobs import Jobs
    from hfsweep.orchestrator.store.store import Store

Spec = Annotated[
    str,
    typer.Argument(help="A sweep's YAML file, or the name of a bundled one such as `quickstart`."),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change a key of the spec for this command, as in train.steps=100. You can repeat it.",
    ),
]
Target = Annotated[str | None, typer.Argument(help="A sweep's name or spec file, or a job's id.")]
Force = Annotated[bool, typer.Option("--force", help="Replace files that hfsweep did not write.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def default_store() -> "Store":
    from hfsweep.orchestrator.store.store import Store

    return Store()


def jobs_at(address: str) -> "AbstractContextManager[Jobs]":
    from hfsweep.orchestrator.executors.ray.jobs import cluster_jobs

    return cluster_jobs(address)


def name_of(target: str | None) -> str | None:
    if not target or not os.path.isfile(target):
        return target
    from hfsweep.orchestrator.spec.document import extended, read_document

    document = extended(read_document(Path(target)), Path(target).parent)
    if "sweep" not in document.entries():
        raise document.error("`sweep` is missing")
    return document.entries()["sweep"].label()


def in_bytes(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def print_json(value: object) -> None:
    show(json.dumps(value, indent=2))


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(
        *map(printable, header),
        title=printable(title),
        title_justify="left",
        title_style="bold",
        box=box.SIMPLE_HEAD,
    )
    for row in rows:
        table.add_row(*map(printable, row))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # a log keeps each row on one line
    console.print(table)
