#!/usr/bin/env bash
# Checks the layers, the formatting and what the linters find, in the given files or in all.
# clang-tidy reads how each file is compiled from the build folder, $STINT_BUILD or build/.
set -euo pipefail
cd "$(dirname "$0")/.."

if (($# > 0)); then
    files=("$@")
else
    mapfile -t files < <(find src tests jobs docs cmake modules spack .ci -type f | sort)
fi
build=${STINT_BUILD:-build}
failed=0

# Runs a command on the files whose names match a pattern, if there are any.
check() {
    local pattern=$1
    shift
    printf '%s\n' "${files[@]}" | { grep -E "$pattern" || true; } |
        xargs -r -d '\n' -n 8 -P "$(nproc)" "$@" || failed=1
}

tests/layers.sh || failed=1
check '\.(c|h|cpp|cu|cuh)$' clang-format --dry-run --Werror
check '\.(sh|bash|sbatch)$|^\.ci/run$' shellcheck -x
check '\.py$' ruff check --quiet --no-cache
check '\.py$' ruff format --quiet --no-cache --diff
# The module is checked as a whole.
if printf '%s\n' "${files[@]}" | grep '^src/python/.*\.py$' >/dev/null; then
    python -m mypy --strict --cache-dir="$build/mypy" --no-error-summary src/python/stint || failed=1
fi
# The recipes take their names from Spack, which is not here.
check '^spack/.*\.py$' python -m mypy --cache-dir=/dev/null --explicit-package-bases \
    --disallow-untyped-defs --ignore-missing-imports --disable-error-code=name-defined --no-error-summary
# The analyzer's usual budget of 225,000 nodes for a function takes three times as long.
check '\.(c|cpp)$' clang-tidy --quiet -p "$build" --extra-arg=-Wno-unknown-warning-option \
    --extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=60000} \
    2> >(grep -v 'warnings\? generated' >&2)
exit "$failed"
