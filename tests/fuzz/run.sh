#!/usr/bin/env bash
# usage: tests/fuzz/run.sh SECONDS [NAME...]
#
# Builds the fuzz targets with clang, AddressSanitizer and UBSan, and runs each (or those named) for
# so many seconds. The target NAME is fuzz_NAME.c, and starts from the files that seeds/NAME.py
# writes into its working directory. Everything goes to $STINT_FUZZ, or else build-fuzz/: the inputs
# found so far, which the next run goes on from, each target's log, and any input that failed.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
work=$(realpath -m "${STINT_FUZZ:-$here/../../build-fuzz}")
python=${PYTHON:-python3}

if [[ ! ${1:-} =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 SECONDS [NAME...]" >&2
    exit 2
fi
seconds=$1
shift

names=("$@")
if (($# == 0)); then
    names=("$here"/fuzz_*.c)
    names=("${names[@]##*/fuzz_}")
    names=("${names[@]%.c}")
fi

mkdir -p "$work"
if ! { cmake -S "$here" -B "$work" -DCMAKE_C_COMPILER=clang &&
    cmake --build "$work" --parallel "$(nproc)" --target "${names[@]/#/fuzz_}"; } \
    >"$work/build.log" 2>&1; then
    tail -n 30 "$work/build.log" >&2
    echo "The fuzz targets need clang, with libclang-rt-dev and libomp-dev." >&2
    exit 1
fi

failed=0
for name in "${names[@]}"; do
    corpus=$work/corpus/$name
    log=$work/$name.log
    mkdir -p "$corpus"
    # Run by its path, a script would import its neighbour csv.py in place of Python's own.
    (cd "$corpus" && "$python" - <"$here/seeds/$name.py")

    if "$work/fuzz_$name" "$corpus" -max_total_time="$seconds" -timeout=120 -max_len=8192 \
        -print_final_stats=1 -artifact_prefix="$work/$name-" >"$log" 2>&1; then
        echo "$name: clean in $(awk '/number_of_executed_units/ {print $2}' "$log") executions"
    else
        tail -n 60 "$log" >&2
        echo "$name: FAILED; see $log"
        failed=1
    fi
done
exit "$failed"
