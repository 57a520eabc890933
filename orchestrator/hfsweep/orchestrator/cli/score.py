"""`hfsweep score`: the metrics, for anyone's codes."""

from pathlib import Path
from typing import Annotated

import typer

from hfsweep.core.errors import choose
from hfsweep.core.terminal import say, show
from hfsweep.orchestrator.cli.common import AsJson, Force, listed, print_json, print_table

app = typer.Typer()


@app.command()
def score(
    file: Annotated[
        Path,
        typer.Argument(help="A table or a file of arrays that holds the codes and the factors."),
    ],
    metrics: Annotated[
        str, typer.Option(help="The metrics to compute, with commas between, or `all`.")
    ] = "dci,mig",
    codes: Annotated[
        str,
        typer.Option(
            help="The columns or arrays that hold the codes, such as 'mu*'. The default is z0, z1, "
            "..., or `codes`."
        ),
    ] = "",
    factors: Annotated[
        str,
        typer.Option(
            help="The columns or arrays that hold the factors. The default is the other columns, or "
            "`factors`."
        ),
    ] = "",
    unordered: Annotated[
        str, typer.Option(help="Factors whose numbers only name classes, and have no order.")
    ] = "",
    group: Annotated[
        str | None, typer.Option(help="The column whose rows belong together, or `none`.")
    ] = None,
    missing_values: Annotated[
        str,
        typer.Option(
            help="What stands for a missing factor, such as -999, or age=99 for one column."
        ),
    ] = "",
    real_values: Annotated[
        str, typer.Option(help="Numbers that are real values, though they look like such codes.")
    ] = "",
    train_samples: Annotated[
        int, typer.Option(min=20, max=10**7, help="The most rows to fit on.")
    ] = 10_000,
    test_samples: Annotated[
        int, typer.Option(min=1, max=10**7, help="The most rows to test on.")
    ] = 5_000,
    booster: Annotated[
        str, typer.Option(help="Which gradient boosting DCI uses: `fast` or `sklearn`.")
    ] = "fast",
    seed: Annotated[
        int, typer.Option(help="The seed that shuffles the rows, and cuts them into folds.")
    ] = 0,
    threads: Annotated[int, typer.Option(min=1, help="How many threads to use.")] = 1,
    plot: Annotated[
        Path | None,
        typer.Option(help="Draw DCI's and MIG's matrices to this .png, .pdf or .svg file."),
    ] = None,
    as_json: AsJson = False,
    force: Force = False,
) -> None:
    """Score the latent codes of any model against known factors."""
    from hfsweep import metrics as library
    from hfsweep.datasets.factors import NUMERAL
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
        file,
        listed(codes),
        listed(factors),
        unordered=listed(unordered),
        group=group,
        missing_values=[dict([each.rpartition("=")[::2]]) for each in listed(missing_values)],
        real_values=[float(each) for each in listed(real_values) if NUMERAL.fullmatch(each)],
    )
    found = library.score(**arrays, metrics=chosen, seed=seed, threads=threads)
    for note in found.notes:
        say(f"{file.name}: {note}.")
    if as_json:
        more = {"details": found.details, "errors": found.errors, "warnings": found.warnings}
        print_json(found.values | more)
    else:
        marked = {name for each in found.details.values() for name in each["at_chance"]}
        lines = [
            [name, f"{value:.4f}", "at chance" if name in marked else ""]
            for name, value in found.values.items()
        ]
        print_table("", ["score", "value", ""], lines)
        facts = max(found.details.values(), key=lambda each: each["test_samples"])
        folds = f" over {facts['folds']} folds" if "folds" in facts else ""
        show(f"Rows: {facts['train_samples']:,} to fit, {facts['test_samples']:,} to test{folds}.")
    for name, reason in found.errors.items():
        say(f"{name} failed: {reason}")
    if plot:
        from hfsweep.metrics.pictures import draw_matrices

        with outputs.writing(plot) as partial:
            draw_matrices(found.details).savefig(partial, dpi=150)
    raise typer.Exit(1 if found.errors else 0)
