"""`hfsweep data`: get, convert and look at datasets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hfsweep.core.errors import choose
from hfsweep.core.terminal import say, show
from hfsweep.orchestrator.cli.common import AsJson, Force, print_json, print_table

if TYPE_CHECKING:
    from hfsweep.datasets.sources.benchmarks import Benchmark

app = typer.Typer(help="Get, convert and look at datasets.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="A dataset's name, as `hfsweep data list` shows it.")]
PAPER_DRAWS, PICTURE = 300_000 * 64, Path("dataset.png")


def _benchmark(name: str) -> "Benchmark":
    from hfsweep.core.component import find, installed
    from hfsweep.datasets import Source
    from hfsweep.datasets.sources.benchmarks import Benchmark

    every = {each: find(Source, each) for each in installed(Source.group)}
    stored = {each: cls for each, cls in every.items() if issubclass(cls, Benchmark)}
    return stored[choose("benchmark", name, stored)]()


@app.command("list")
def list_datasets(as_json: AsJson = False) -> None:
    """Show the datasets that have a name, and which are ready."""
    from hfsweep.core.component import find, installed
    from hfsweep.datasets import Source
    from hfsweep.datasets.prepared.cache import data_home
    from hfsweep.datasets.sources.benchmarks import Benchmark

    rows: list[dict[str, Any]] = []
    for name in installed(Source.group):
        source = find(Source, name)()
        about, stored = source.describe(), isinstance(source, Benchmark)
        rows.append(
            {
                "name": name,
                "ready": source.is_ready(),
                "rows": about.rows,
                "bytes": about.nbytes * stored,
                "licence": source.licence,
                "factors": dict(zip(about.space.names, about.space.sizes, strict=True)),
            }
        )
    if as_json:
        print_json(rows)
        return
    cells = [
        [
            r["name"],
            "yes" if r["ready"] else "no",
            f"{r['rows']:,}",
            f"{r['bytes'] / 1e9:.1f}",
            r["licence"],
        ]
        for r in rows
    ]
    print_table(f"In {data_home()}", ["name", "ready", "rows", "GB", "licence"], cells)


@app.command()
def fetch(name: Name) -> None:
    """Download a benchmark and convert it."""
    benchmark = _benchmark(name)
    show(f"{benchmark.name} is ready: {benchmark.load().description.rows:,} rows.")


@app.command("import")
def import_file(
    name: Name,
    path: Annotated[
        Path, typer.Argument(help="The downloaded file, or the folder that holds the files.")
    ],
) -> None:
    """Convert a benchmark's file that you already have."""
    benchmark = _benchmark(name)
    already = "was ready already, so the file was not read" if benchmark.is_ready() else "is ready"
    show(f"{benchmark.name} {already}: {benchmark.load_from(path).description.rows:,} rows.")


@app.command("show")
def show_dataset(
    dataset: Annotated[
        str,
        typer.Argument(help="A dataset's name, a path, or an entry of a spec's `data` as YAML."),
    ],
    correlation: Annotated[
        str, typer.Option(help="The correlation to train under: its name, or its settings as YAML.")
    ] = "none",
    draws: Annotated[
        int,
        typer.Option(min=1, help="How many rows training draws: its steps times its batch size."),
    ] = PAPER_DRAWS,
    out: Annotated[
        Path, typer.Option(help="The picture to write: a .png, .pdf or .svg file.")
    ] = PICTURE,
    as_json: AsJson = False,
    force: Force = False,
) -> None:
    """Draw samples of a dataset, and count what training would never see."""
    from hfsweep.orchestrator.planning.understanding import cautions, understood
    from hfsweep.orchestrator.report.figures.dataset import coverage, draw_dataset
    from hfsweep.orchestrator.spec.data import read_source
    from hfsweep.orchestrator.spec.distributions import read_distribution
    from hfsweep.orchestrator.spec.document import Item, parse
    from hfsweep.orchestrator.store.outputs import Outputs

    choose("picture format", out.suffix, (".png", ".pdf", ".svg"))
    (outputs := Outputs("data show", force=force)).require_free(out)
    source = read_source(
        parse(dataset, "DATASET")
        if dataset.startswith("{")
        else Item(dataset, dataset, "DATASET", 0)
    )
    name, distribution = read_distribution(parse(correlation, "--correlation"), source)
    data = source.load()
    for note in [
        *understood(source),
        *(f"warning: {c}" for c in cautions(source, [distribution])),
    ]:
        say(f"{source.label()}: {note}.")
    facts = coverage(data, distribution, draws)
    text = (
        "The dataset has {rows:,} {kind}, with an effective sample size of "
        "{effective_sample_size:,.0f}. In {draws:,} draws, training never sees "
        "{images_never_drawn:.1%} of the rows and {cells_never_seen:.1%} of the "
        "combinations of factors."
    ).format(draws=draws, kind="images" if data.description.is_image else "vectors", **facts)
    with outputs.writing(out) as partial:
        draw_dataset(data, distribution, f"{source.label()}, {name}\n{text}", partial)
    print_json(facts | {"picture": str(out)}) if as_json else show(f"{text}\nPicture: {out}")
