#!/usr/bin/env bash
# Installs a built wheel in a new environment, and runs the quickstart away from the checkout.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"${PYTHON:-python3}" -m venv "$scratch/venv"
PATH=$scratch/venv/bin:$PATH
pip wheel --quiet --no-deps --wheel-dir "$scratch" "$root"
pip install --quiet -c "$root/constraints.txt" "$scratch"/*.whl

mkdir "$scratch/première étude" && cd "$scratch/première étude"
unset HFSWEEP_STORE MLFLOW_TRACKING_URI RAY_ADDRESS PYTHONPATH
export HFSWEEP_OFFLINE=1 HFSWEEP_DATA=$scratch/données
hfsweep run quickstart
hfsweep sync quickstart
test -s runs/mlflow.db
test -s runs/sweeps/quickstart/report/traversals-toy-rooms.pdf
{
    sed -n '/^```py$/,/^```$/{/```/d;p}' "$root/docs/reports.md"
    echo 'assert len(trials) == 18 and trials["dci_disentanglement"].median() > 0.1'
    echo 'import torch; assert vae(torch.zeros(1, 3, 32, 32)).shape == (1, 10)'
} | python -
