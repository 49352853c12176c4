#!/usr/bin/env bash
# sbatch [sbatch's flags] jobs/train.sbatch [CONFIG] [key=value ...]
#
# Trains until the run is finished, through any number of preemptions and time limits. Flags on the
# command line replace the lines below. docs/slurm.md explains the rest.
#
#SBATCH --nodes=1-2
#SBATCH --job-name=stint --requeue --open-mode=append --signal=USR1@120

# STINT_PROGRAM names a program of your own, built on libstint.
program=${STINT_PROGRAM:-stint}
stint=$(PATH=$PATH:$PWD/build command -v "$program") || {
    echo "$program is neither on PATH nor in $PWD/build; load its module, or submit from a built checkout" >&2
    exit 2
}
[[ -f $1 || ! $1 =~ ^(--|[[:alnum:]_.+-]+=|$) ]] || set -- jobs/configs/fashion.yaml "$@"

# Slurm's TERM is for the ranks. This script has to outlive them.
trap : TERM

# Ranks find each other through a plugin that both this Slurm and stint's MPI have. A job that was
# submitted from a step has that step's SLURM_MPI_TYPE, which nobody chose for it.
offered=$(srun --mpi=list 2>&1)
[[ -z $SLURM_STEP_ID ]] || unset SLURM_MPI_TYPE
mpi=${SLURM_MPI_TYPE:-$("$stint" doctor --choose-mpi "$offered" 2>/dev/null)}
[[ $offered == *"$mpi"* ]] || mpi=
if [[ $SLURM_MPI_TYPE && -z $mpi ]]; then
    echo "SLURM_MPI_TYPE is $SLURM_MPI_TYPE, which this Slurm lacks; unset it. $offered" >&2
    exit 2
fi

# srun does not inherit sbatch's --cpus-per-task in every version.
layout=(${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"})

# Prints a node's name for each of the job's GPUs on it, from lines such as
# "Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=gpu:a100:2(IDX:0-1)". Only scontrol knows an uneven spread.
list_gpus() {
    local job=$SLURM_JOB_ID nodes gres count

    [[ $job != "$SLURM_ARRAY_JOB_ID" ]] || job+=_$SLURM_ARRAY_TASK_ID
    timeout 60 scontrol --details show job "$job" |
        sed -n 's/^ *Nodes=\([^ ]*\) CPU_IDs=.* GRES=/\1 ,/p' |
        while read -r nodes gres; do
            while [[ $gres =~ ,gpu(:[^:,\(]+)?:([0-9]+)\((.*) ]]; do
                gres=${BASH_REMATCH[3]}
                for ((count = BASH_REMATCH[2]; count > 0; count--)); do echo "$nodes"; done
            done
        done | paste -sd , | xargs -r scontrol show hostnames | sort -V
}

# However GPUs were asked for, start a rank for each. A node's ranks share its CPUs, and each sees
# all its GPUs, as NCCL needs. So srun must not inherit the request, which binds them to tasks.
if ((SLURM_GPUS_ON_NODE > 0)); then
    mapfile -t hosts < <(list_gpus)
    gpus=${#hosts[@]}
    if ((gpus > 0)); then
        layout=(--distribution=arbitrary --nodelist="$(IFS=, && echo "${hosts[*]}")")
    else
        gpus=${SLURM_GPUS:-$((SLURM_JOB_NUM_NODES * SLURM_GPUS_ON_NODE))} gpus=${gpus##*:} layout=()
    fi

    # More tasks than GPUs were asked for on purpose.
    tasks=$((SLURM_NTASKS_PER_GPU ? SLURM_NTASKS_PER_GPU * gpus : SLURM_NTASKS))
    ((tasks <= gpus)) || layout=()
    layout+=(--overcommit --gpus="$gpus" --ntasks=$((tasks > gpus ? tasks : gpus)))
    unset SLURM_{GPUS,GPUS_PER_{TASK,NODE,SOCKET},{GPU,TRES}_BIND,{CPUS,TRES}_PER_TASK,CPUS_PER_GPU}
    unset SLURM_{NTASKS,NPROCS,NTASKS_PER_{GPU,TRES,NODE,SOCKET}}
fi

srun ${mpi:+"--mpi=$mpi"} --kill-on-bad-exit "${layout[@]}" "$stint" train "$@"
"$stint" requeue $?
