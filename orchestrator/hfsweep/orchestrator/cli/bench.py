"""`hfsweep bench`: this machine's speed."""

from typing import Annotated, Any

import typer

from hfsweep.core.errors import choose
from hfsweep.core.terminal import say, show
from hfsweep.orchestrator.cli.common import AsJson, default_store, listed, print_json, print_table

app = typer.Typer()


@app.command()
def bench(
    only: Annotated[
        str, typer.Option(help="The parts to run, with commas between.")
    ] = "hfs,small,compiled,train,traffic,dci",
    device: Annotated[
        str, typer.Option(help="The device for the part `train`: `cpu`, `cuda` or `auto`.")
    ] = "auto",
    methods: Annotated[
        str, typer.Option(help="The methods for the part `train`. The default is all four.")
    ] = "",
    pack_size: Annotated[
        list[int] | None,
        typer.Option(min=1, help="How many models to train together. You can repeat it."),
    ] = None,
    precision: Annotated[
        str, typer.Option(help="The precision of hfsweep's trainer: `float32`, `tf32` or `bf16`.")
    ] = "float32",
    as_json: AsJson = False,
) -> None:
    """Measure this machine's speed, in about eight minutes.

    Each part is timed beside a plain implementation. `hfsweep plan` then uses the measured speed.
    """
    import torch

    from hfsweep.orchestrator.bench import (
        compiled,
        convolutional,
        dci_speed,
        hfs_term,
        plain,
        small,
        traffic,
    )

    parts = [choose("part", part, SUMMARIES) for part in listed(only)]
    devices = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    device = devices[-1] if device == "auto" else choose("device", device, devices)
    chosen = [choose("method", name, plain.METHODS) for name in listed(methods)] or plain.METHODS
    precision = choose("precision", precision, ("float32", "tf32", "bf16"))
    results: dict[str, Any] = {}
    for part in parts:
        say(f"Timing {part}...")
        if part == "train":
            results[part] = convolutional.bench_training(device, chosen, pack_size or (), precision)
            if precision == "float32" and not pack_size:  # or it has not looked for the best size
                default_store().check(create=True).save_benchmark(device, results[part])
        else:
            on_cpu = {
                "hfs": hfs_term.bench_hfs,
                "small": small.bench_small,
                "compiled": compiled.bench_compiled,
                "traffic": traffic.bench_traffic,
                "dci": dci_speed.bench_scores,
            }
            results[part] = on_cpu[part]()
        if not as_json:
            show(SUMMARIES[part].format(**results[part]))
            if part == "train":
                _print_training(results[part])
            elif part == "compiled":
                _print_compiled(results[part]["rows"])
    if as_json:
        print_json(results)


SUMMARIES = {
    "hfs": "HFS, forward and backward, batch 64, 25 pairs, one thread: {ours_ms:.2f} ms; "
    "the direct computation {plain_ms:.0f} ms; {ratio:.0f} times as fast.",
    "small": "Small dense models, one thread: {packed_ms:.2f} ms a model-step in a pack of {pack_size} "
    "({packed_hfs_ms:.2f} with HFS); a plain loop {plain_ms:.2f} ms; {ratio:.1f} times as fast.\n"
    "The HFS search at batch 64: {search_us:.1f} microseconds a pair; {search_ratio:.1f} times as "
    "fast as one point at a time.\nMCC and R2 of {scored_per_minute:,.0f} such models a minute.",
    "compiled": "Microseconds for one step of one model on 71 features, on one thread, with the draws. "
    "JAX needs the extra `bench`.",
    "train": "conv64 in {precision} on one {device}, where the best pack size is {pack_size}.",
    "traffic": "Counted bytes read and written by a conv64 model-step with HFS, uncompiled: "
    "{float32:.0f} MB in float32, {bf16:.0f} MB in bf16.",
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
        show(f"HFS changes the time of our step by {result['hfs_overhead']:+.1%}.")


def _print_compiled(rows: list[dict[str, Any]]) -> None:
    def beside_ours(row: dict[str, Any], rival: str) -> str:
        return f"{row[rival]:,.0f} ({row[rival] / row['ours']:.1f} times)" if rival in row else ""

    lines = [
        [
            r["case"],
            f"{r['ours']:,.0f} ({r['way']})",
            beside_ours(r, "uncompiled"),
            beside_ours(r, "jax"),
        ]
        for r in rows
    ]
    print_table("", ["", "ours", "uncompiled", "JAX"], lines)
