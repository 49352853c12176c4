#!/usr/bin/env bash
# Checks the GPU back end on a machine that has a GPU: tests/gpu/accept.sh [BUILD [REPORT]]
#
# It needs only BUILD/stint and BUILD/tests/test_ops*, makes its own data, goes on past failures,
# and ends within 8 minutes. A check whose tool is missing is skipped, and the report says so.
# The status is 0 if no check failed.
set -uo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
build=$(realpath "${1:-$root/build}")
report=$(realpath "${2:-gpu-report.txt}")
stint=$build/stint
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit 1

readonly BUDGET=${ACCEPT_SECONDS:-460} SKIPPED=77
export LC_ALL=C STINT_BUILD=$build STINT_TEST_DEVICE=cuda
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$build/lib
failures=0
model=cnn # what train() trains

# Runs a program for at most the time that the present check has left.
timed() {
    echo "+ $*" >&2
    timeout --kill-after 5 "$((deadline > SECONDS ? deadline - SECONDS : 1))" "$@"
}

skip() {
    echo "$*"
    exit "$SKIPPED"
}

# check PERCENT TITLE COMMAND...: runs the command, which stops at its first failure, for at most
# that much of the whole time.
check() {
    local share=$((BUDGET * $1 / 100)) title=$2 start=$SECONDS verdict=passed note=
    shift 2
    deadline=$((start + share < BUDGET ? start + share : BUDGET))

    (
        set -e
        "$@"
    ) </dev/null >output 2>&1
    case $? in
    0) ;;
    "$SKIPPED") verdict=skipped note=" ($(tail -n 1 output))" ;;
    124) verdict=FAILED note=" (out of time)" ;;
    *) verdict=FAILED ;;
    esac

    [[ $verdict != FAILED ]] || failures=$((failures + 1))
    printf '%-8s%4d s  %s%s\n' "$verdict" $((SECONDS - start)) "$title" "$note" | tee -a summary
    printf '\n== %s: %s\n' "$title" "$verdict" | cat - output >>details
    cat summary details >"$report"
}

describe_machine() {
    date -u
    uname -srm
    if command -v nvidia-smi >/dev/null; then
        timed nvidia-smi
    fi
    timed "$stint" --version
}

# 160 noisy pictures of 8x8 in IDX files. Each of four classes has a bright quarter. Not every awk
# can print a zero byte, so the pixels have none.
make_data() {
    printf '\0\0\10\3\0\0\0\240\0\0\0\10\0\0\0\10' >images.idx
    awk 'BEGIN {
        for (i = 0; i < 160 * 64; i++) {
            quarter = int(i % 64 / 32) * 2 + int(i % 8 / 4)
            printf "%c", 1 + int(rand() * 150) + 100 * (quarter == int(i / 64) % 4)
        }
    }' >>images.idx
    printf '\0\0\10\1\0\0\0\240' >labels.idx
    printf '\0\1\2\3%.0s' {1..40} >>labels.idx
    timed "$stint" pack images.idx --labels labels.idx -o data

    cat >common.yaml <<EOF
run: {device: cuda}
data: {train: {path: data}, val: {path: data}}
train: {steps: 16, batch: 16, micro_batch: 4}
EOF
    cat common.yaml - >cnn.yaml <<EOF
model: {name: cnn}
optimizer: {lr: 0.02, momentum: 0.9}
EOF
    cat common.yaml "$root/tests/gpu/resnet.yaml" >resnet.yaml
    cat common.yaml "$root/tests/gpu/vit.yaml" >vit.yaml
}

every_operation() {
    local status=0

    for program in "$build"/tests/test_ops*; do
        [[ $program == *_emulated ]] || timed "$program" || status=$?
    done
    return "$status"
}

# train RUN ARGUMENT...
train() {
    timed "$stint" train "$model.yaml" "run.dir=$model-$1" "${@:2}"
}

# field RUN NAME: from the run's status.
field() {
    "$stint" status "$model-$1" --json | sed -n "s/^ *\"$2\": \"\?\([^\",]*\).*/\1/p" | head -n 1
}

have_same_bits() {
    local first second
    first=$(field "$1" digest)
    second=$(field "$2" digest)
    echo "digests: $first, $second"
    [[ -n $first && $first == "$second" ]]
}

learns() {
    train "$1" "train.precision=$1" --ranks 1
    awk -v accuracy="$(field "$1" score)" 'BEGIN { exit !(accuracy > 0.9) }'
}

# resumes PRECISION RUN ARGUMENT...
resumes() {
    local status=0
    train "$2" "train.precision=$1" "${@:3}" --ranks 1 --stop-after 7 || status=$?
    ((status == 75)) || return 1
    train "$2" "train.precision=$1" "${@:3}" --ranks 1
}

resumes_exactly() {
    resumes "$1" "$1-stopped"
    have_same_bits "$1" "$1-stopped"
}

# The log says whether they had a GPU each and used NCCL, or shared one.
two_ranks_agree() {
    command -v mpirun >/dev/null || skip "no mpirun"
    [[ $(ldd "$stint") == *libmpi* ]] || skip "this stint was built without MPI"

    train two train.precision=bf16 --ranks 2
    have_same_bits bf16 two
    train inexact train.precision=bf16 train.exact=false --ranks 2
}

# sanitize TOOL
sanitize() {
    command -v compute-sanitizer >/dev/null || skip "no compute-sanitizer"
    timed compute-sanitizer --tool "$1" --error-exitcode 1 "$stint" train "$model.yaml" \
        "run.dir=$model-$1" train.precision=bf16 train.steps=5 --ranks 1
}

# benchmark MODULE LEAST ARGUMENT...: stint must be at least that many times as fast as eager
# PyTorch, which takes the model from that module.
benchmark() {
    local python=${PYTHON:-python3}
    timed "$python" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' ||
        skip "no PyTorch with CUDA"
    timed "$python" -c "import $1" || skip "no $1"
    timed "$python" "$root/tests/bench/train.py" --stint "$stint" --device cuda --precision bf16 \
        --rounds 1 "${@:3}" >speeds
    cat speeds
    awk -v least="$2" '/^PyTorch, eager/ { sub(/ x \(.*/, ""); fast = $NF >= least }
                       END { exit !fast }' speeds
}

check 5 "the machine" describe_machine
check 5 "making data" make_data
check 30 "every operation against the reference" every_operation
for precision in fp32 tf32 bf16 fp16; do
    check 10 "training in $precision" learns "$precision"
done
for precision in fp32 fp16; do
    check 10 "exact resume in $precision" resumes_exactly "$precision"
done
check 10 "timed plans" resumes bf16 tuned train.autotune=true
for model in resnet vit; do
    check 10 "training a small $model" learns bf16
    check 10 "exact resume of a small $model" resumes_exactly bf16
done
for model in cnn vit; do
    check 15 "$model on two ranks against one" two_ranks_agree
done
for model in cnn resnet vit; do
    check 10 "compute-sanitizer memcheck on $model" sanitize memcheck
    check 10 "compute-sanitizer racecheck on $model" sanitize racecheck
done
check 30 "cnn at 3 times the speed of eager PyTorch" \
    benchmark torch 3 --micro-batch 128 --steps 3000 train.autotune=true

# These two are only measured. torch.compile would take minutes to start on them.
check 25 "resnet50 beside eager PyTorch" \
    benchmark torchvision 0 --only eager --model resnet50 --size 224 --batch 256 --micro-batch 128 --steps 120
check 25 "vit_base beside eager PyTorch" \
    benchmark timm 0 --only eager --model vit_base --size 224 --batch 128 --micro-batch 64 --steps 150

echo "$failures failed; the report is $report"
((failures == 0))
