#!/usr/bin/env bash
# Installs what the tests need, builds, and runs them: linters, unit tests (also under
# AddressSanitizer and UBSan), and end-to-end tests on real MPI and two versions of Slurm.
#
# usage: tests/run.sh [--quick] [pytest's arguments ...]
#
#   --quick  for the edit loop: the unit tests and the short end-to-end tests, in a few minutes
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=jobs/packages.sh
source jobs/packages.sh

quick=false
if [[ ${1:-} == --quick ]]; then
    quick=true
    shift
fi

install_packages "${build_packages[@]}" "${slurm_packages[@]}" dataset-fashion-mnist hdf5-tools \
    libcmocka-dev clang clang-format clang-tidy libclang-rt-dev libomp-dev shellcheck strace time \
    chromium lmod tcl man-db file git patchelf

# It conflicts with lmod, so it cannot be installed too.
modules_folder=${XDG_CACHE_HOME:-$HOME/.cache}/stint/modules
[[ -d $modules_folder/usr ]] || unpack_packages "$modules_folder" environment-modules

# shellcheck source=tests/sites.sh
source tests/sites.sh

# shellcheck source=tests/python.sh
source tests/python.sh

build() {
    local folder=$1
    shift
    say "Building in $folder"
    cmake -S . -B "$folder" --log-level=WARNING -DSTINT_TESTS=ON -DSTINT_WERROR=ON "$@" >/dev/null
    cmake --build "$folder" --parallel "$(nproc)" | { grep -vE '^\[ *[0-9]+(%|/[0-9]+)\]' || true; }
}

unit_tests() {
    ctest --test-dir "$1" --parallel "$(nproc)" --output-on-failure --no-tests=error "${@:2}"
}

# Many tests wait for Slurm or a deadline, so more run at once than there are cores.
end_to_end() {
    python -m pytest -q --numprocesses 4 --dist loadfile "$@"
}

# In CI, nothing may be left out for want of a toolkit.
build build ${CI:+-DSTINT_CUDA=ON}

if $quick; then
    unit_tests build --label-regex unit
    end_to_end -m 'not slow' "$@"
    exit
fi

say "Linting"
tests/lint.sh

say "Unit tests"
unit_tests build

build build-sanitized -DSTINT_SANITIZE=address,undefined -DSTINT_CUDA=OFF -DCMAKE_BUILD_TYPE=Debug \
    -DCMAKE_C_FLAGS=-O1
unit_tests build-sanitized

# ThreadSanitizer needs its own memory layout, which randomised addresses can get in the way of.
build build-threads -DSTINT_SANITIZE=thread -DSTINT_CUDA=OFF -DSTINT_MPI=OFF -DSTINT_TESTS=OFF \
    -DCMAKE_BUILD_TYPE=Debug
STINT_BUILD=build-threads setarch -R python -m pytest -q --numprocesses 2 tests/e2e/test_threads.py \
    tests/e2e/test_tracking.py::test_a_batch_that_arrives_after_the_next_stint_makes_no_double

# Unoptimised, which builds soonest: only its launch and its messages differ from the first build's.
build build-mpich -DMPI_C_COMPILER="$mpich_folder/mpicc" -DSTINT_CUDA=OFF -DSTINT_TESTS=OFF \
    -DCMAKE_BUILD_TYPE=None

say "End-to-end tests"
end_to_end --durations=10 "$@"
