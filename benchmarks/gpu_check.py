"""The GPU tests, then packs beside the plain loop, then a profile of the best.

It runs from a checkout, with no Ray or MLflow. Each job has a process and a time limit of its own,
and its result is a line of JSON in OUT/results.jsonl as soon as it ends.

    python benchmarks/gpu_check.py [--out OUT] [--device cpu --sizes 2 --precisions float32]
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = [str(ROOT / name) for name in ("core", "datasets", "metrics", "trainer", "orchestrator")]
METHOD = "beta-vae+hfs"
WAYS = {"captured": None, "compiled": True}  # with each one's `compile`
# Of the whole time: when the tests and the timings must have ended, and the most that one job may take.
TESTS_END, TIMINGS_END, LONGEST_JOB = 0.2, 0.9, 0.25


def measure(device, way, precision, sizes, profile_to=None):
    """In a job's process. Prints a line for each size."""
    import torch  # slow, and the parent must not hold the device

    from hfsweep.orchestrator.bench import contenders
    from hfsweep.trainer import Pack, Trial, pack_size
    from hfsweep.trainer.process import tune_process

    card = torch.cuda.get_device_name() if device == "cuda" else "cpu"
    about = {"card": card, "torch": torch.__version__, "way": way, "precision": precision}
    if way == "plain loop":
        plain = contenders.Contender(METHOD, 0, precision, device)
        taken = [plain.time(50 if device == "cuda" else 1) for _ in range(2)][-1]
        print(json.dumps(about | {"microseconds": 1e6 * taken}))
        return
    tune_process(1)
    compile, data = WAYS[way], contenders.sample_of_rooms(1000)
    recipe = contenders.recipe(METHOD, precision)
    recipe = contenders.replace(recipe, train=recipe.train.model_copy(update={"steps": 100}))
    for size in sizes:
        trials = [Trial(recipe, seed) for seed in range(size)]
        pack = Pack(trials, device, data, compile=compile)
        if profile_to:  # not replayed, so that kernels stand under their operations
            pack.feed.stage(0)
            pack.device_step()
            with torch.profiler.profile() as profiler:
                pack.device_step()
                pack.clock.item()
            order = f"self_{'device' if device == 'cuda' else 'cpu'}_time_total"
            Path(profile_to).write_text(profiler.key_averages().table(order, row_limit=40))
            found = {"profile": profile_to}
        else:
            taken, _ = pack_size.measure(pack, 20 if device == "cuda" else 1)
            found = {"microseconds": 1e6 * taken, "ran": pack.way}
        print(json.dumps(about | {"pack_size": size} | found), flush=True)


class Check:
    def __init__(self, out, seconds):
        self.file, self.seconds, self.began = out / "results.jsonl", seconds, time.monotonic()
        self.results = []
        self.file.write_text("")

    def record(self, result):
        self.results.append(result)
        print(line := json.dumps(result), flush=True)
        with self.file.open("a") as file:
            print(line, file=file)

    def fastest(self):
        packs = [result for result in self.results if {"pack_size", "microseconds"} <= {*result}]
        return min(packs, key=lambda result: result["microseconds"], default=None)

    def run(self, name, arguments, end, longest=LONGEST_JOB):
        left = min(self.began + end * self.seconds - time.monotonic(), longest * self.seconds)
        if left < 1:
            self.record({"job": name, "skipped": "no time is left"})
            return
        path = os.pathsep.join([*PACKAGES, *filter(None, [os.environ.get("PYTHONPATH")])])
        environment = os.environ | {"PYTHONPATH": path, "HFSWEEP_OFFLINE": "1"}
        with subprocess.Popen(
            [sys.executable, *arguments],
            cwd=ROOT,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as job:
            try:
                output = job.communicate(timeout=left)[0]
            except subprocess.TimeoutExpired:
                os.killpg(job.pid, signal.SIGKILL)  # with its compilers
                output = job.communicate()[0] + f"\nIt was ended after {left:.0f} s."
        lines = [line for line in output.splitlines() if line.startswith('{"card"')]
        for line in lines:
            self.record(json.loads(line))
        if job.returncode or not lines:
            self.record({"job": name, "error" if job.returncode else "output": output[-2000:]})


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path(os.environ.get("OUT", "runs/gpu-check")))
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--sizes", type=int, nargs="+", default=[8, 32, 64])
    parser.add_argument("--precisions", nargs="+", default=["bf16", "tf32", "float32"])
    parser.add_argument("--ways", nargs="+", default=list(WAYS))
    parser.add_argument("--seconds", type=float, default=570)
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        return measure(options.device, *json.loads(options.job))
    options.out.mkdir(parents=True, exist_ok=True)
    check = Check(options.out, options.seconds)

    def job(way, precision, *rest, end=TIMINGS_END):
        given = ["--device", options.device, "--job", json.dumps([way, precision, *rest])]
        check.run(f"{way}, {precision}", [str(Path(__file__).resolve()), *given], end)

    tests = ["-m", "pytest", "-q", "-m", "gpu", "tests/trainer/test_gpu_path.py"]
    check.run("tests", tests, TESTS_END, TESTS_END)
    job("plain loop", "float32", [])  # with torch's defaults, so its convolutions use TF32
    for way in (way for way in options.ways if "compiled" not in way):
        for precision in options.precisions:
            job(way, precision, options.sizes)
    # Each size and precision is compiled anew, so the compiler gets only the best so far.
    so_far = check.fastest() or {"precision": options.precisions[0], "pack_size": options.sizes[0]}
    for way in (way for way in options.ways if "compiled" in way):
        job(way, so_far["precision"], [so_far["pack_size"]])
    if best := check.fastest():
        plain = [r["microseconds"] for r in check.results if r.get("way") == "plain loop"]
        ratio = plain[0] / best["microseconds"] if plain else None
        check.record({"best": best, "times_the_plain_loop": ratio})
        profile = str(options.out.resolve() / "profile.txt")
        job(best["way"], best["precision"], [best["pack_size"]], profile, end=1)
    return int(any("error" in result or "skipped" in result for result in check.results))


if __name__ == "__main__":
    sys.exit(main())
