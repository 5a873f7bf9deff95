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
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# A requeued job starts from the top, so a run that has begun is resumed.
if [ "$1" = run ]; then
    out='' previous=''
    for word in "$@"; do
        [[ $previous == --out || $word == --out=* ]] && out=${word#--out=}
        previous=$word
    done
    [ -n "$out" ] || set -- "$@" --out "${out:=runs/slurm-$SLURM_JOB_ID}"
    if ((${SLURM_RESTART_COUNT:-0} > 0)) && evo status "$out"; then
        set -- resume "$out"
    fi
fi

RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
port=$((20000 + SLURM_JOB_ID % 10000)) # another job's head may be on this node
head=$(hostname):$port
folder=${RAY_TMPDIR:-/tmp}/ray-$SLURM_JOB_ID # for its logs and sockets, on each node
# Any free ports, for the same reason.
node=(ray start --block --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)
first=("${node[@]}" --head --port="$port" --include-dashboard=false --temp-dir="$folder")
# Where grpcio happens to be, Ray starts its client server at one fixed port. Elsewhere it refuses this option.
if python -c 'import grpc' 2>/dev/null; then
    first+=(--ray-client-server-port=$((port - 10000)))
fi

rm -f "$folder/ray_current_cluster" # a requeued job has the same number
"${first[@]}" --num-cpus=$((SLURM_CPUS_PER_TASK - 1)) & # one CPU is left to the driver
head_process=$!
trap 'kill "$head_process" || true' EXIT # without cgroups, Slurm loses sight of it when this script ends
for _ in {1..60}; do
    [ -s "$folder/ray_current_cluster" ] && break
    sleep 2
done

others=$((SLURM_JOB_NUM_NODES - 1))
if ((others > 0)); then
    # From 22.05 to 23.11, srun does not inherit --cpus-per-task, and a node's actors would share one core.
    # Nor does it inherit --no-kill, and one lost node would take the others' Ray with it.
    srun --no-kill --nodes="$others" --ntasks="$others" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        --exclude="$SLURMD_NODENAME" "${node[@]}" --address="$head" --num-cpus="$SLURM_CPUS_PER_TASK" &
fi

evo "$@" --address "$head"
