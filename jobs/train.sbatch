#!/usr/bin/env bash
# sbatch [sbatch's flags] jobs/train.sbatch [CONFIG] [key=value ...]
#
# Trains until the run is finished, through any number of preemptions and time limits. Flags on the
# command line replace the lines below. docs/slurm.md explains the rest.
#
#SBATCH --job-name=stint --nodes=1-2
#SBATCH --requeue --open-mode=append --signal=USR1@120

# STINT_PROGRAM names a program of your own, built on libstint.
program=${STINT_PROGRAM:-stint}
stint=$(PATH=$PATH:$PWD/build command -v "$program") || {
    echo "$program is neither on PATH nor in $PWD/build; load its module, or submit from a built checkout" >&2
    exit 2
}
[[ -f $1 || ! $1 =~ ^(--|[[:alnum:]_.+-]+=|$) ]] || set -- jobs/configs/fashion.yaml "$@"

# Slurm's TERM is for the ranks. This script has to outlive them.
trap : TERM

# srun does not inherit sbatch's --cpus-per-task in every version.
layout=(${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"})

# Ask for the total instead: --gpus-per-task hides a node's other GPUs from each rank, and from NCCL.
if [[ $SLURM_GPUS_PER_TASK ]]; then
    export SLURM_GPUS=${SLURM_GPUS:-$((SLURM_NTASKS * ${SLURM_GPUS_PER_TASK##*:}))}
    unset SLURM_{GPUS_PER_TASK,TRES_BIND,NTASKS,NPROCS,NTASKS_PER_NODE}
fi

# With GPUs and no word on tasks, start a rank per GPU. A node's ranks share its CPUs.
if [[ $SLURM_GPUS_ON_NODE && -z $SLURM_NTASKS$SLURM_NTASKS_PER_NODE ]]; then
    unset SLURM_{CPUS,TRES}_PER_TASK
    layout=(--overcommit --{ntasks,gpus}-per-node="$SLURM_GPUS_ON_NODE")
    if [[ $SLURM_GPUS ]]; then
        # shellcheck disable=SC2016 # a total may be spread unevenly, so each node tells its share
        hosts=$(srun --ntasks-per-node=1 sh -c \
            'seq -f "$SLURMD_NODENAME %g" "$SLURM_GPUS_ON_NODE"' | sort -V | cut -d ' ' -f 1)
        layout=(--overcommit --distribution=arbitrary --nodelist="${hosts//$'\n'/,}"
            --ntasks="$(wc -l <<<"$hosts")")
    fi
fi

srun --mpi=pmix --kill-on-bad-exit "${layout[@]}" "$stint" train "$@"
"$stint" requeue $?
