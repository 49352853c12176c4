#!/usr/bin/env bash
# jobs/sweep.sbatch [--sbatch-flag=value ...] CONFIG key=value,value ...
#
# A sweep as one job array, with a task for each combination of values. It checks them all, and
# submits itself; under sbatch, give --array=0-N yourself. docs/sweeps.md explains the rest.
#
#SBATCH --job-name=stint-sweep --nodes=1
#SBATCH --requeue --open-mode=append --signal=USR1@120

array=sweep
script=$0

# Slurm runs a copy of this script, and knows where the original lies.
[[ ${0##*/} != slurm_script ]] ||
    script=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's/^ *Command=\(.*\.sbatch\).*/\1/p;T;q')
# shellcheck source=jobs/array.sh
source "$(dirname "${script:-jobs/.}")/array.sh"
