"""What `report` and `sync` cost at Table 1's size, on made-up results.

    python benchmarks/large_report.py FOLDER

The sweep has Table 1's 26,320 trials on stand-in data. One for each dataset is trained for a few
steps; the others share its files, with random scores. So its table means nothing.
"""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from hfsweep.orchestrator import run
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tuning.tuner import Tuner, load_spec

ROOMS = ["none", "pair1-v2", "pairs2-v2", "pairs3-v1", "conf-v2"]
SPEC = {
    "extends": "table1",
    "sweep": "large",
    "data": [
        {"dataset": "toy-rooms", "correlation": ROOMS},
        {"dataset": "toy-sprites", "correlation": ["none", "pair1-v2", "pairs2-v1", "conf-v2"]},
        {"dataset": "toy-rooms", "size": 32, "name": "small rooms", "correlation": ROOMS},
    ],
    "model": {"type": "conv"},
    "train": {"steps": 30, "lr": 2e-3},
    "metrics": {name: {"train_samples": 1000, "test_samples": 200} for name in ("dci", "mig")},
    "resources": {"gpu": 0},
}


def make_up(store: Store) -> None:
    firsts = [entry | {"correlation": "none"} for entry in SPEC["data"]]
    few = SPEC | {"sweep": "few", "seeds": 1, "data": firsts, "methods": {"vae": {"kl": {}}}}
    real = run(few | {"report": {"figures": False}}, store=store, in_process=True).trials
    spec = load_spec(SPEC)
    sweep, rng = Tuner(spec, store).sweep, np.random.default_rng(0)
    for original in real.itertuples():
        record, folder = store.trial(original.trial_id), Path(store.location, "trials")
        shared = [file for file in (folder / record.id).iterdir() if "score" not in file.name]
        scores = {request: record.score(request) for request in sweep.targets[record.id].requests}
        for trial_id, uses in sweep.trials.items():
            if uses[0].arm.cell.dataset == original.dataset and trial_id != record.id:
                (folder / trial_id).mkdir()
                for file in shared:
                    os.link(file, folder / trial_id / file.name)
                for request, score in scores.items():
                    values = {name: rng.uniform(0.2, 0.8) for name in score["scores"]}
                    store.trial(trial_id).save_score(request, score | {"scores": values})
    store.sweep("large").save(Tuner(spec, store).sweep)


def timed(*command: str) -> dict[str, float]:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began, before = time.monotonic(), spent()
    program = Path(sys.executable).with_name("hfsweep")
    subprocess.run([program, *command], check=True, stdout=subprocess.DEVNULL)
    return {"wall": round(time.monotonic() - began, 1), "cpu": round(spent() - before, 1)}


if __name__ == "__main__":
    os.environ["HFSWEEP_STORE"] = sys.argv[1]
    store = Store().check(create=True)
    if not store.sweep("large").exists():
        make_up(store)
    store.sweep("large").save_report({})
    result: dict[str, object] = {
        "report_seconds": timed("report", "large"),
        "repeat_seconds": timed("report", "large"),
    }
    result["peak_mb"] = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1000
    result["page_mb"] = round(len(store.sweep("large").report()["report.html"]) / 1e6, 2)
    print(json.dumps(result))
