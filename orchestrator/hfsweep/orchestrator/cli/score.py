"""`hfsweep score`: the metrics, for anyone's codes."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hfsweep.core.errors import choose
from hfsweep.orchestrator.cli.common import AsJson, Force, listed, print_json, print_table, say

app = typer.Typer()


@app.command()
def score(
    file: Annotated[
        Path, typer.Argument(help="A table, or a file of arrays, with codes and factors.")
    ],
    metrics: Annotated[str, typer.Option(help="Names with commas between, or `all`.")] = "dci,mig",
    codes: Annotated[
        str,
        typer.Option(help="Columns or arrays, such as 'mu*'. Default: z0, z1, ..., or `codes`."),
    ] = "",
    factors: Annotated[
        str, typer.Option(help="Columns or arrays. Default: the other columns, or `factors`.")
    ] = "",
    unordered: Annotated[str, typer.Option(help="Factors whose values only name classes.")] = "",
    group: Annotated[
        str | None, typer.Option(help="The column whose rows belong together, or `none`.")
    ] = None,
    train_samples: Annotated[
        int, typer.Option(min=20, max=10**7, help="The most rows to fit on.")
    ] = 10_000,
    test_samples: Annotated[
        int, typer.Option(min=1, max=10**7, help="The most rows to test on.")
    ] = 5_000,
    booster: Annotated[str, typer.Option(help="DCI's trees: `fast` or `sklearn`.")] = "fast",
    seed: Annotated[int, typer.Option(help="For shuffling the rows.")] = 0,
    threads: Annotated[int, typer.Option(min=1)] = 1,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the matrices to this .png or .pdf.")
    ] = None,
    as_json: AsJson = False,
    force: Force = False,
) -> None:
    """Score the codes of any model."""
    from hfsweep import metrics as library
    from hfsweep.orchestrator.store.outputs import Outputs

    trees = {"booster": choose("booster", booster, ("fast", "sklearn"))}
    chosen = library.scoring.resolve_metrics(
        listed(metrics), train_samples=train_samples, test_samples=test_samples
    )
    chosen = [m.model_copy(update=trees) if isinstance(m, library.DCI) else m for m in chosen]
    outputs = Outputs("score", force=force)
    if plot:
        choose("picture format", plot.suffix, (".png", ".pdf", ".svg"))
        outputs.require_free(plot)
    arrays = library.read_codes(
        file, listed(codes), listed(factors), unordered=listed(unordered), group=group
    )
    found = library.score(**arrays, metrics=chosen, seed=seed, threads=threads)
    for note in found.notes:
        say(f"{file.name}: {note}.")
    if as_json:
        more = {"details": found.details, "errors": found.errors, "warnings": found.warnings}
        print_json(found.values | more)
    else:
        print_table(
            "", ["score", "value"], [[name, f"{v:.4f}"] for name, v in found.values.items()]
        )
        facts = max(found.details.values(), key=lambda each: each["test_samples"])
        print(f"Rows: {facts['train_samples']:,} to fit, {facts['test_samples']:,} to test.")
    for name, reason in found.errors.items():
        print(f"{name} failed: {reason}", file=sys.stderr)
    if plot:
        from hfsweep.metrics.pictures import draw_matrices

        with outputs.writing(plot) as partial:
            draw_matrices(found.details).savefig(partial, dpi=150)
    raise typer.Exit(1 if found.errors else 0)
