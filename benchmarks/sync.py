"""Where the time of a sync goes, on the store that large_report.py makes.

    python benchmarks/sync.py FOLDER

Our writer takes turns with bare calls of MLflow's client: with the same curves, settings and scores,
and with nothing in them. A finished run cannot be written in fewer calls.
"""

import json
import sys
import tempfile
import time
from collections import Counter
from itertools import islice

from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.server import connect, import_mlflow

TRIALS = 200


def measure(store: Store, uri: str) -> dict[str, float]:
    from mlflow.entities import Param

    from hfsweep.orchestrator.tracking.writer import Writer

    sweep, client, seconds = store.sweep("large").load(), connect(uri, store), Counter()
    writer, bare = Writer(sweep, store, uri), client.create_experiment("bare")
    alone = (key for key, uses in sweep.trials.items() if len(uses) == 1)

    def timed(name, call, *arguments):
        began = time.perf_counter()
        call(*arguments)
        seconds[name] += time.perf_counter() - began

    def three_calls(tags, metrics, params):
        run = client.create_run(bare, tags=tags).info.run_id
        client.log_batch(run, metrics, params)
        client.set_terminated(run)

    for trial_id in islice(alone, TRIALS):
        timed("ours", writer.write_trial, trial_id, False)
        run = writer.experiment.runs[trial_id].id
        data = client.get_run(run).data
        points = [point for key in data.metrics for point in client.get_metric_history(run, key)]
        params = [Param(*each) for each in data.params.items()]
        timed("bare", three_calls, data.tags, points, params)
        timed(
            "bare_without_curves",
            three_calls,
            data.tags,
            [p for p in points if "/" not in p.key],
            params,
        )
        timed("bare_empty", three_calls, {}, [], params[:1])
    return {f"{name}_ms": round(1e3 * total / TRIALS, 1) for name, total in seconds.items()}


if __name__ == "__main__":
    import_mlflow()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(Store(sys.argv[1]), f"sqlite:///{scratch}/mlflow.db")))
