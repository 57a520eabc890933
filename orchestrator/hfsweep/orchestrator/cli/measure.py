"""Commands that measure: anyone's codes, and this machine."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from hfsweep.orchestrator.cli.common import AsJson, print_json, print_table

app = typer.Typer()


def _listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


@app.command()
def score(
    file: Annotated[Path, typer.Argument(help="An .npz, HDF5 or CSV file of codes and factors.")],
    metrics: Annotated[str, typer.Option(help="Names with commas between, or `all`.")] = "dci,mig",
    codes: Annotated[
        str, typer.Option(help="A CSV file's code columns. Default: z0, z1, ...")
    ] = "",
    factors: Annotated[str, typer.Option(help="Its factor columns. Default: the rest.")] = "",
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
) -> None:
    """Score the codes of any model."""
    from hfsweep import metrics as library
    from hfsweep.datasets.errors import choose
    from hfsweep.metrics.scoring import resolve_metrics

    trees = {"booster": choose("booster", booster, ("fast", "sklearn"))}
    chosen = resolve_metrics(
        _listed(metrics), train_samples=train_samples, test_samples=test_samples
    )
    chosen = [m.model_copy(update=trees) if isinstance(m, library.DCI) else m for m in chosen]
    if plot:
        choose("picture format", plot.suffix, (".png", ".pdf", ".svg"))
    arrays = library.read_codes(file, _listed(codes), _listed(factors))
    found = library.score(**arrays, metrics=chosen, seed=seed, threads=threads)
    if as_json:
        print_json(found.values | {"details": found.details, "errors": found.errors})
    else:
        print_table(
            "", ["score", "value"], [[name, f"{v:.4f}"] for name, v in found.values.items()]
        )
        facts = max(found.details.values(), key=lambda each: each["test_samples"])
        print(
            f"Rows: {facts['train_samples']:,} to fit, {facts['test_samples']:,} to test.", end=" "
        )
        print(f"Factors: {', '.join(facts['factors']) or 'none'}.")
    for name, reason in found.errors.items():
        print(f"{name} failed: {reason}", file=sys.stderr)
    if plot:
        from hfsweep.metrics.pictures import draw_matrices

        draw_matrices(found.details).savefig(plot, dpi=150)
    raise typer.Exit(1 if found.errors else 0)


@app.command()
def bench(
    only: Annotated[str, typer.Option(help="Which parts to run.")] = "hfs,train,dci",
    device: Annotated[str, typer.Option(help="For training: `cpu`, `cuda` or `auto`.")] = "auto",
    methods: Annotated[str, typer.Option(help="For training. Default: all four.")] = "",
    pack_size: Annotated[list[int] | None, typer.Option(min=1, help="May be repeated.")] = None,
    precision: Annotated[
        str, typer.Option(help="Of our trainer: `float32` or `bf16`.")
    ] = "float32",
    as_json: AsJson = False,
) -> None:
    """Measure this machine's speed beside plain baselines (about six minutes)."""
    import torch

    from hfsweep.datasets.errors import choose
    from hfsweep.orchestrator.bench import hausdorff, plain, scores, training
    from hfsweep.orchestrator.store.store import Store

    parts = [choose("part", part, ("hfs", "train", "dci")) for part in _listed(only)]
    devices = ["cpu", *["cuda"] * torch.cuda.is_available()]
    device = devices[-1] if device == "auto" else choose("device", device, devices)
    chosen = [choose("method", name, plain.METHODS) for name in _listed(methods)] or plain.METHODS
    precision = choose("precision", precision, ("float32", "bf16"))
    results: dict[str, Any] = {}
    for part in parts:
        print(f"Timing {part}...", file=sys.stderr)
        if part == "train":
            results[part] = training.bench_training(device, chosen, pack_size or (), precision)
            if precision == "float32" and not pack_size:  # or it has not looked for the best size
                Store().check(create=True).benchmarks().write_json(f"{device}.json", results[part])
        else:
            results[part] = hausdorff.bench_hfs() if part == "hfs" else scores.bench_scores()
        if not as_json:
            print(SUMMARIES[part].format(**results[part]))
            if part == "train":
                _print_training(results[part])
    if as_json:
        print_json(results)


SUMMARIES = {
    "hfs": "HFS, forward and backward, batch 64, 25 pairs, one thread: {ours_ms:.2f} ms; "
    "the direct computation {plain_ms:.0f} ms; {ratio:.0f} times as fast.",
    "train": "conv64 in {precision} on one {device}, where pack_size: auto is {pack_size}.",
    "dci": "DCI, 10,000 rows, one thread: {ours_seconds:.2f} s; scikit-learn {sklearn_seconds:.0f} s; "
    "{ratio:.0f} times as fast, and DCI-D differs by {difference:.4f}.\n"
    "100,000 rows take {growth_to_100000_rows:.1f} times as long (n log n: {growth_of_n_log_n:.1f}).\n"
    "Encoding, DCI, MIG, Modularity, SAP and HFS of one model: {whole_model_seconds:.1f} s, "
    "{whole_model_share:.1%} of scikit-learn's DCI.",
}


def _print_training(result: dict[str, Any]) -> None:
    forms = ["{}", "{}", "{:,.1f}", "{:.2f}", "{:,.0f}", "{:.0%}"]
    rows = [
        [form.format(v) for form, v in zip(forms, row.values(), strict=True)]
        for row in result["rows"]
    ]
    print_table("", ["method", "pack", "model-steps/s", "ratio", "peak MB", "of matrix rate"], rows)
    if "hfs_overhead" in result:
        print(f"HFS changes the time of our step by {result['hfs_overhead']:+.1%}.")
