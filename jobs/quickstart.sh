#!/usr/bin/env bash
# From a fresh checkout to a trained model: installs what is missing, builds stint, packs
# Fashion-MNIST into data/fashion and trains jobs/configs/fashion.yaml into runs/.
#
# usage: jobs/quickstart.sh [--slurm] [--conda] [key=value ...]
#
#   --slurm  submit the run to a private two-node Slurm on this machine, and preempt it once
#   --conda  without root: build for CPUs in build-conda/, with tools and libraries from conda-forge
#
# Where Debian's dataset-fashion-mnist is not to be had, set FASHION_MNIST to a folder with the
# data set's four .gz files.
#
# It builds for this machine's GPUs, or for none. For a cluster's, name their compute capabilities:
# CUDAARCHS='80;90' jobs/quickstart.sh
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=jobs/packages.sh
source jobs/packages.sh

config=jobs/configs/fashion.yaml
source_folder=${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}
with_slurm=false
with_conda=false
build=build
options=()
toolchain=(env)
overrides=()

for argument in "$@"; do
    case $argument in
    --slurm) with_slurm=true ;;
    --conda) with_conda=true build=build-conda toolchain=(jobs/conda.sh) options=(-DSTINT_CUDA=OFF) ;;
    [!-]*=*) overrides+=("$argument") ;;
    *)
        sed -n '2,/^set /s/^# \?//p' jobs/quickstart.sh >&2
        [[ $argument == --help || $argument == -h ]] && exit 0
        exit 2
        ;;
    esac
done

install_what_is_missing() {
    local packages=() unpacked=data/fashion/source

    if ! $with_conda; then
        packages=("${build_packages[@]}")
        [[ -d $source_folder ]] || packages+=(dataset-fashion-mnist)
    elif [[ ! -d $source_folder && -z ${FASHION_MNIST:-} ]] && command -v apt-get >/dev/null; then
        source_folder=$unpacked$source_folder
        [[ -d $source_folder ]] || unpack_packages "$unpacked" dataset-fashion-mnist
    fi

    # A machine that is part of a cluster keeps the Slurm that it has.
    if $with_slurm && { ! command -v sbatch || dpkg-query -S "$(command -v sbatch)"; } &>/dev/null; then
        packages+=("${slurm_packages[@]}")
    fi
    ((${#packages[@]} == 0)) || install_packages "${packages[@]}"

    if [[ ! -d $source_folder ]]; then
        say "Missing: Fashion-MNIST. Set FASHION_MNIST to a folder with its four .gz files."
        exit 2
    fi
}

# A build that has the GPU back end already keeps its GPUs.
choose_gpus() {
    local gpus=${CUDAARCHS:-}

    if [[ $gpus ]]; then
        options+=(-DSTINT_CUDA=ON "-DCMAKE_CUDA_ARCHITECTURES=$gpus")
        return
    fi
    ! grep -qsx STINT_CUDA:BOOL=ON "$build/CMakeCache.txt" || return 0

    gpus=$({ nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null || true; } |
        sed -n 's/^\([0-9]*\)\.\([0-9]\)$/\1\2-real/p' | sort -u | paste -sd ';')
    if [[ $gpus ]]; then
        say "Building for this machine's GPUs: ${gpus//-real/}"
        options+=(-USTINT_CUDA "-DCMAKE_CUDA_ARCHITECTURES=$gpus")
    else
        say "This machine shows no GPU, so stint is built for CPUs. For a cluster's GPUs, load CUDA," \
            "cuDNN and NCCL, and run 'CUDAARCHS=90 jobs/quickstart.sh': 80 is for A100, 90 for H100" \
            "and 100 for B200."
        options+=(-DSTINT_CUDA=OFF)
    fi
}

# Turns Make's and Ninja's lines into one for each twentieth of the work.
show_progress() {
    local line percent shown=0 began=$SECONDS

    while IFS= read -r line; do
        if [[ $line =~ ^\[\ *([0-9]+)(%|/([0-9]+))\] ]]; then
            percent=$((100 * BASH_REMATCH[1] / ${BASH_REMATCH[3]:-100}))
            ((percent / 5 <= shown / 5)) || printf '%3d%% after %d s\n' "$percent" $((SECONDS - began))
            shown=$((percent > shown ? percent : shown))
        else
            printf '%s\n' "$line"
        fi
    done >&2
}

pack() {
    "$build/stint" pack "$source_folder/$1-images-idx3-ubyte.gz" \
        --labels "$source_folder/$1-labels-idx1-ubyte.gz" -o "data/fashion/$2"
}

in_queue() {
    [[ -n $(squeue --noheader --jobs "$1" 2>/dev/null) ]]
}

train_under_slurm() {
    local job run log follower
    cluster=$(mktemp -d)
    trap 'jobs/private-slurm.sh stop "$cluster"; rm -rf "$cluster"' EXIT

    say "Starting a private two-node Slurm"
    jobs/private-slurm.sh start "$cluster"
    # shellcheck source=/dev/null
    source "$cluster/env"

    # Without a run.dir, each job gets a folder of its own.
    job=$(PATH=$PWD/$build:$PATH sbatch --parsable jobs/train.sbatch "$config" run.dir=null \
        "${overrides[@]}")
    log=$(scontrol show job "$job" | sed -n 's/^ *StdOut=//p')
    say "Submitted job $job, whose log is $log"
    touch "$log"
    tail -n +1 -f --pid=$$ "$log" >&2 &
    follower=$!

    until grep -q '^stint: step ' "$log" || ! in_queue "$job"; do sleep 0.2; done
    if in_queue "$job"; then
        sleep 2
        say "Preempting it with a job of higher priority"
        jobs/private-slurm.sh preempt "$cluster"
    fi
    while in_queue "$job"; do sleep 1; done
    sleep 1
    kill "$follower"

    run=$(sed -n 's/^finished [0-9]* steps\? in \(.*\); digest .*/\1/p' "$log")
    if [[ -z $run ]]; then
        say "The job did not finish; see $log"
        exit 1
    fi
    say "stint status $run"
    "$build/stint" status "$run"
}

install_what_is_missing

$with_conda || choose_gpus
say "Building $build/stint"
"${toolchain[@]}" cmake -S . -B "$build" "${options[@]}" | sed -n 's/^-- \(No GPU back end\)/\1/p' >&2
"${toolchain[@]}" cmake --build "$build" --target stint --parallel "$(nproc)" | show_progress

say "Packing Fashion-MNIST into data/fashion"
pack train train
pack t10k test

if $with_slurm; then
    train_under_slurm
else
    say "$build/stint train $config ${overrides[*]}"
    "$build/stint" train "$config" "${overrides[@]}"
fi
