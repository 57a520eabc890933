"""What orchestration costs: trivial trials through the real Tune, store and MLflow.

    python benchmarks/orchestration.py 3000 30000

CPU time is that of the driver and every process of its Ray, workers included, so it is an upper
bound: the trivial training and scoring, and Ray's start, are in it.
"""

import collections
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

HFSWEEP = str(Path(sys.executable).with_name("hfsweep"))
SPEC = """
sweep: scale
seeds: {seeds}
data: [{{dataset: dots.npz, size: 2}}]
model: {{type: "trivial:Linear", latents: 2}}
train: {{steps: 2, batch_size: 2}}
methods: {{beta-vae: {{kl: {{beta: {betas}}}}}}}
metrics: {{"trivial:Spread": {{train_samples: 20}}}}
resources: {{gpu: 0, pack_size: 8}}
report: {{selection: oracle}}
"""


def measure(trials: int, folder: Path) -> dict[str, object]:
    np.savez(folder / "dots.npz", images=np.random.default_rng(0).random((50, 2, 2)))
    shutil.copy(Path(__file__).with_name("trivial.py"), folder)
    (folder / "spec.yaml").write_text(SPEC.format(seeds=trials // 100, betas=[*range(1, 101)]))
    ours = {"HFSWEEP_STORE": "runs", "HFSWEEP_DATA": "data", "HFSWEEP_OFFLINE": "1"}
    inherited = {
        k: v for k, v in os.environ.items() if k not in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI")
    }
    options = {"cwd": folder, "env": inherited | ours, "stdout": subprocess.DEVNULL}
    began, driver = time.monotonic(), psutil.Popen([HFSWEEP, "run", "spec.yaml"], **options)
    cpu, peak = {}, 0
    while driver.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, driver.memory_info().rss)
            for process in [driver, *driver.children(recursive=True)]:
                cpu[process.pid] = sum(process.cpu_times()[:2])
        time.sleep(1)
    if driver.returncode:
        sys.exit("the sweep did not finish")
    result = {
        "trials": trials,
        "seconds": round(time.monotonic() - began),
        "cpu_ms_per_trial": round(1e3 * sum(cpu.values()) / trials, 1),
        "driver_cpu_ms_per_trial": round(1e3 * cpu[driver.pid] / trials, 1),
        "driver_peak_mb": round(peak / 1e6),
    }
    for command in ("status", "report"):
        began = time.monotonic()
        subprocess.run([HFSWEEP, command, "spec.yaml"], check=True, **options)
        result[f"{command}_seconds"] = round(time.monotonic() - began, 1)
    markers = [json.loads(file.read_text()) for file in folder.glob("runs/trials/*/done.json")]
    by_worker = collections.Counter(marker["process"] for marker in markers)
    return result | {"cores": psutil.cpu_count(), "trials_by_worker": list(by_worker.values())}


if __name__ == "__main__":
    for count in sys.argv[1:] or ["3000", "30000"]:
        with tempfile.TemporaryDirectory() as scratch:
            print(json.dumps(measure(int(count), Path(scratch))), flush=True)
