#!/bin/bash
# Starts Ray on the nodes of an allocation, and runs an evo command on it. See docs/clusters.md.
#
#     sbatch deploy/slurm.sbatch run data.csv --target class --out run --time-budget 230m
#     sbatch deploy/slurm.sbatch resume run
#
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --time=4:00:00
set -euo pipefail

RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
port=$((20000 + SLURM_JOB_ID % 10000)) # another job's head may be on this node
head=$(hostname):$port
folder=${RAY_TMPDIR:-/tmp}/ray-$SLURM_JOB_ID # for its logs and sockets, on each node
# Any free ports, for the same reason.
node=(ray start --block --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)

rm -f "$folder/ray_current_cluster" # a requeued job has the same number
# One CPU is left to the driver.
"${node[@]}" --head --port="$port" --ray-client-server-port=$((port - 10000)) --include-dashboard=false \
    --temp-dir="$folder" --num-cpus=$((SLURM_CPUS_PER_TASK - 1)) &
head_process=$!
trap 'kill "$head_process" || true' EXIT # without cgroups, Slurm loses sight of it when this script ends
for _ in {1..60}; do
    [ -s "$folder/ray_current_cluster" ] && break
    sleep 2
done

others=$((SLURM_JOB_NUM_NODES - 1))
if ((others > 0)); then
    # From 22.05 to 23.11, srun does not inherit --cpus-per-task, and a node's actors would share one core.
    srun --nodes="$others" --ntasks="$others" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        --exclude="$SLURMD_NODENAME" "${node[@]}" --address="$head" --num-cpus="$SLURM_CPUS_PER_TASK" &
fi

evo "$@" --address "$head"
