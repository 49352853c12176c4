#!/usr/bin/env bash
# Makes a folder to carry to a machine with a GPU, where accept.sh needs nothing but NVIDIA's
# driver and libraries: tests/gpu/carry.sh FOLDER [CMAKE OPTION...]
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
folder=${1:?usage: tests/gpu/carry.sh FOLDER [CMAKE OPTION...]}
build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT

cmake -S "$root" -B "$build" -DSTINT_CUDA=ON -DSTINT_MPI=OFF -DSTINT_ONEDNN=OFF -DSTINT_TESTS=ON \
    "${@:2}"
mapfile -t tests < <(basename -s .c "$root"/tests/unit/test_ops*.c)
cmake --build "$build" --parallel "$(nproc)" --target stint "${tests[@]}"

install -D -s "$build/stint" "$folder/stint"
install -D -s -t "$folder/tests" "$build"/tests/test_ops*

# These two have no archive to link in.
ldd "$build/stint" "$build/tests/test_ops" | awk '/libcmocka|libgomp/ { print $3 }' | sort -u |
    xargs install -D -t "$folder/lib"
du -sh "$folder"
