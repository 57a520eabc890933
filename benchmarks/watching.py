"""What it costs to show a running sweep in MLflow, and how soon its curves are there.

    python benchmarks/watching.py [SECONDS]

Two packs of 16 train in this process, with MLflow on SQLite, until the time is over. The first ends
early, so that there is a table. Costs are CPU times from that one run.
"""

import json
import os
import sys
import tempfile
import threading
import time
from unittest.mock import patch

from hfsweep.orchestrator import run
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.live import Live
from hfsweep.orchestrator.tracking.server import import_mlflow

SPEC = {
    "sweep": "watched",
    "seeds": 16,
    "data": "toy-mixture",
    "train": {"steps": 10**6},
    "methods": {"brief": {"kl": {}, "train": {"steps": 100}}, "long": {"kl": {}}},
    "metrics": {"mcc": {"train_samples": 100}},
    "resources": {"gpu": 0, "cpus": 1, "pack_size": 16, "compile": False},
    "report": {"figures": False},
}


def measure(store: Store, seconds: float) -> dict[str, float]:
    import_mlflow()
    from hfsweep.orchestrator.tracking.writer import Writer

    write_next, write_curves, spent, first_points = Live.write_next, Writer.write_curves, [], {}

    def timed(live, writer):
        before = time.thread_time()
        is_busy = write_next(live, writer)
        spent.append(time.thread_time() - before)
        return is_busy

    def noted(writer, trial_id, curves):
        write_curves(writer, trial_id, curves)
        if writer.sweep.targets[trial_id].steps == SPEC["train"]["steps"]:
            began = os.path.getmtime(f"{store.location}/trials/{trial_id}/trial.json")
            first_points.setdefault(trial_id, time.time() - began)

    threading.Timer(seconds, store.sweep(SPEC["sweep"]).withdraw_tokens).start()
    wall, cpu = time.monotonic(), time.process_time()
    with patch.object(Live, "write_next", timed), patch.object(Writer, "write_curves", noted):
        run(SPEC, store=store, in_process=True)
    wall, cpu = time.monotonic() - wall, time.process_time() - cpu
    return {
        "wall_seconds": round(wall),
        "cpu_seconds": round(cpu),
        "live_cpu_seconds": round(sum(spent), 2),
        "percent_of_wall": round(100 * sum(spent) / wall, 2),
        "percent_of_cpu": round(100 * sum(spent) / cpu, 2),
        "trials_with_curves": len(first_points),
        "latest_first_point_seconds": round(max(first_points.values()), 1),
    }


if __name__ == "__main__":
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(Store(folder), float(sys.argv[1]) if sys.argv[1:] else 180)))
