"""Arguments and output that several commands share."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from hfsweep.core.terminal import printable, show

if TYPE_CHECKING:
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
Force = Annotated[bool, typer.Option("--force", help="Replace files that hfsweep did not write.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def default_store() -> "Store":
    from hfsweep.orchestrator.store.store import Store

    return Store()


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
