# shellcheck shell=bash disable=SC2154
# The body of folds.sbatch and sweep.sbatch, which set $array and $script.

if [[ ${0##*/} == slurm_script ]]; then
    exec bash "$(dirname "${BASH_SOURCE[0]}")/train.sbatch" "$@" "run.array=$array"
fi

flags=()
while [[ $1 == -* ]]; do
    flags+=("$1")
    shift
done

options=(--count)
[[ $array == sweep ]] || options+=(--folds)
runs=$(PATH=$PATH:$PWD/build "${STINT_PROGRAM:-stint}" sweep "$@" "${options[@]}") || exit
exec sbatch "--array=0-$((runs - 1))" "${flags[@]}" "$script" "$@"
