#!/usr/bin/env bash
# sbatch [sbatch's flags] jobs/folds.sbatch [CONFIG] [key=value ...]
#
# Cross-validation as one job array, with a task for each fold: five, or ten with --array=0-9. Run
# without sbatch, it checks the config and submits itself. docs/sweeps.md explains the rest.
#
#SBATCH --job-name=stint-folds --nodes=1 --array=0-4
#SBATCH --requeue --open-mode=append --signal=USR1@120

array=folds
script=$0

# Slurm runs a copy of this script, and knows where the original lies.
[[ ${0##*/} != slurm_script ]] ||
    script=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's/^ *Command=\(.*\.sbatch\).*/\1/p;T;q')
# shellcheck source=jobs/array.sh
source "$(dirname "${script:-jobs/.}")/array.sh"
