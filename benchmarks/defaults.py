"""What a newcomer's first spec gives on some files: its time, and a plain VAE beside PCA.

    python benchmarks/defaults.py [--in-process] FILE[:GROUP] ...

The spec has only `data`, `methods` and `seeds: 5`. Each file gets a new store. CPU seconds are this
process's, so they cover the work only with `--in-process`.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from hfsweep.orchestrator import open_sweep, run

METHODS = {"vae": {"kl": {}}, "pca": {"encoder": "pca"}}
COMPARED = {
    "report": {"score": "dci_informativeness", "baseline": "pca", "statistic": "median-quartiles"}
}


def measure(argument: str, in_process: bool) -> str:
    file, _, group = argument.partition(":")
    data = {"dataset": str(Path(file).absolute()), "split": False}
    data |= {"group": group} if group else {}
    spec = {"sweep": "first", "seeds": 5, "data": [data], "methods": METHODS}
    with TemporaryDirectory() as store:
        began, cpu = time.monotonic(), time.process_time()
        run(spec, store=store, in_process=in_process)
        seconds = f"{time.monotonic() - began:.0f} s, {time.process_time() - cpu:.0f} CPU s"
        summary = open_sweep(spec | COMPARED, store).summary
        (vae, pca), gain = summary.table[summary.cells.statistic], summary.gains.iloc[0]
    return (
        f"{Path(file).name}: {seconds}; informativeness x 100 of {summary.table['n'][0]} VAEs {vae:.1f}, "
        f"of PCA {pca:.1f}, difference {gain.difference:+.1f} [{gain.low:+.1f}, {gain.high:+.1f}]"
    )


if __name__ == "__main__":
    for argument in (each for each in sys.argv[1:] if each != "--in-process"):
        print(measure(argument, "--in-process" in sys.argv), flush=True)
