#!/usr/bin/env bash
# Installs a built wheel in a new environment, and runs a short quickstart away from the checkout.
# With --full, it runs the quickstart's steps and the tutorial at full size.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$root/.venv/bin/python" -m venv --without-pip "$scratch/venv"
"$root/.venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$scratch" "$root"
"$root/.venv/bin/pip" --python "$scratch/venv/bin/python" install --quiet --no-deps "$scratch"/*.whl
"$root/.venv/bin/python" "$root/tests/support/link_dependencies.py" "$scratch"/venv/lib/*/site-packages
PATH=$scratch/venv/bin:$PATH

mkdir "$scratch/première étude" && cd "$scratch/première étude"
unset HFSWEEP_STORE MLFLOW_TRACKING_URI RAY_ADDRESS PYTHONPATH
export HFSWEEP_OFFLINE=1 HFSWEEP_DATA=$scratch/données
changes=(seeds=1 data.0.correlation=none)
[ "${1-}" = --full ] || changes+=(train.steps=10 'metrics={dci: {train_samples: 200, test_samples: 100}}')
hfsweep run quickstart "${changes[@]/#/--set=}"
test -s runs/mlflow.db
test -s runs/sweeps/quickstart/report/traversals-toy-rooms.pdf
python - "${changes[@]}" <<'END'
import sys, torch
from hfsweep import core
from hfsweep.orchestrator import load_model, load_results

assert core.__file__.startswith(sys.prefix)
trials = load_results("quickstart", sys.argv[1:])
assert trials["dci_disentanglement"].count() == 3
assert "train.steps=10" in sys.argv or trials["dci_disentanglement"].max() > 0.15
assert load_model(trials["trial_id"][0])(torch.zeros(1, 3, 32, 32)).shape == (1, 10)
END

[ "${1-}" = --full ] || exit 0
mkdir ../tutorial && cd ../tutorial
python "$root/tests/support/manual.py" "$root/docs/tutorial.md" > ../tutorial.sh
bash -euo pipefail ../tutorial.sh
grep -F '$\beta$-VAE &' table.tex
grep -E '^HFS & .*textbf' table.tex
