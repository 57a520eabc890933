#!/bin/bash
# A sweep on one node or more, requeued at the time limit until it is done; see docs/cluster.md.
#   sbatch --nodes=4 --gpus-per-node=8 --cpus-per-task=64 --time=48:00:00 docker/slurm.sbatch table1
#SBATCH --job-name=hfsweep --ntasks-per-node=1 --requeue --open-mode=append --signal=B:USR1@300
set -euo pipefail

export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
# A node's name in Slurm need not resolve. Its NodeAddr does, since Slurm itself connects to it.
node_ip() {
  local host
  host=$(scontrol show node "$SLURMD_NODENAME" | grep -oP 'NodeAddr=\K\S+')
  getent ahostsv4 "$host" | awk 'NR == 1 {print $1}' | grep . ||
    { echo "Node $SLURMD_NODENAME: its NodeAddr '$host' has no IPv4 address." >&2; return 1; }
}
start_ray() {
  local ip
  ip=$(node_ip) || exit
  exec ray start --node-ip-address "$ip" --block \
    --min-worker-port 0 --max-worker-port 0 --dashboard-agent-listen-port 0 "$@" > /dev/null
}
port=$((20000 + SLURM_JOB_ID % 10000))  # jobs may share a node
address=$(node_ip):$port

# Ray's head probes for a cloud unless its HOME has this file. It runs no trial, so only it gets another.
scratch=$(mktemp -d /tmp/hfsXXXXXX)
echo '{}' > "$scratch/ray_bootstrap_config.yaml"
PYTHONUSERBASE=$(python -m site --user-base || true) HOME=$scratch \
  start_ray --head --port "$port" --num-cpus 0 --num-gpus 0 --include-dashboard false --temp-dir "$scratch" &
head=$!
trap 'kill $(jobs -p) 2> /dev/null || true; wait; rm -rf "$scratch"' EXIT

driver="" out_of_time=""
trap 'out_of_time=yes; [ -z "$driver" ] || kill -TERM "$driver"' USR1
until ray health-check --address "$address" 2> /dev/null; do
  kill -0 "$head"
  sleep 2
done
# srun does not inherit --cpus-per-task in every version of Slurm.
srun ${SLURM_CPUS_PER_TASK:+--cpus-per-task="$SLURM_CPUS_PER_TASK"} \
  bash -c "$(declare -f node_ip start_ray); start_ray --address $address --num-cpus \$SLURM_CPUS_ON_NODE" &
workers=$!

status=1
if [ -z "$out_of_time" ]; then
  RAY_ADDRESS=$address hfsweep run "$@" &
  driver=$! status=0
  wait -n "$driver" "$workers" "$head" || status=$?  # without Ray, the driver would wait for ever
  if [ -n "$out_of_time" ]; then  # the signal ended the wait; the driver is saving checkpoints
    status=0
    wait "$driver" || status=$?
  fi
fi
if [ -n "$out_of_time" ] && [ "$status" != 0 ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
