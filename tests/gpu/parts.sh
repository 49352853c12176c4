# shellcheck shell=bash disable=SC2154
# The parts of accept.sh, which sets $root, $build, $stint and $small, and has timed() and skip().

# Calls `$1 NAME COMMAND...` for each. What teaches most comes first, as a GPU may be had only
# briefly. Each stands by itself.
each_part() {
    local each=$1 name tool

    for name in fp32 tf32 bf16 fp16; do
        "$each" "step-$name" takes_a_step "$name"
    done
    "$each" nccl unit_test test_nccl

    "$each" bench-cnn benchmark cnn bf16 eager,compiled --operations
    for name in resnet50 vit_base gpt2 unet3d; do
        "$each" "bench-$name" benchmark "$name" bf16 eager --operations
    done
    "$each" bench-defaults benchmark resnet50 tf32 one-slot,small-slots,autotune --operations
    for name in resnet50 vit_base gpt2 unet3d; do
        "$each" "bench-$name-compiled" benchmark "$name" bf16 compiled
    done

    for name in resnet50 vit_base; do
        "$each" "numerics-$name" agrees_with_pytorch "$name"
    done

    for name in fp32 tf32 bf16 fp16; do
        "$each" "bits-$name" learns_and_resumes cnn "$name"
    done
    for name in resnet vit; do
        "$each" "bits-$name" learns_and_resumes "$name" bf16
    done
    "$each" bits-autotune keeps_timed_plans
    "$each" bits-ranks two_ranks_agree
    "$each" bits-sharded sharded_ranks_agree

    "$each" operations-basic unit_test test_ops
    for name in "$root"/tests/unit/test_ops_*.c; do
        name=$(basename "$name" .c)
        "$each" "operations-${name#test_ops_}" unit_test "$name"
    done

    for tool in memcheck racecheck; do
        for name in cnn resnet vit; do
            "$each" "sanitizer-$tool-$name" sanitize "$tool" "$name"
        done
    done
}

# Leaves in `exports` what stint doctor says is needed to find NVIDIA's libraries.
describe_machine() {
    date -u
    uname -srm
    if command -v nvidia-smi >/dev/null; then
        timed nvidia-smi
    fi

    timed "$stint" doctor 2>/dev/null | sed -n '/^export /p' >exports || true
    cat exports
    eval "$(cat exports)"
    timed "$stint" doctor | tee diagnosis
    grep -q '^device *cuda' diagnosis
}

# 160 noisy pictures of 8x8 in IDX files. Each of four classes has a bright quarter. Not every awk
# can print a zero byte, so the pixels have none. Each awk's rand() is different, so the noise is
# from a generator of Lehmer's, whose products are exact in a double.
make_data() {
    printf '\0\0\10\3\0\0\0\240\0\0\0\10\0\0\0\10' >images.idx
    awk 'BEGIN {
        state = 1
        for (i = 0; i < 160 * 64; i++) {
            state = state * 48271 % 2147483647
            quarter = int(i % 64 / 32) * 2 + int(i % 8 / 4)
            printf "%c", 1 + state % 90 + 160 * (quarter == int(i / 64) % 4)
        }
    }' >>images.idx
    printf '\0\0\10\1\0\0\0\240' >labels.idx
    printf '\0\1\2\3%.0s' {1..40} >>labels.idx
    cksum images.idx
    timed "$stint" pack images.idx --labels labels.idx -o data

    cat >common.yaml <<EOF
run: {device: cuda}
data: {train: {path: data}, val: {path: data}}
train: {steps: 24, batch: 16, micro_batch: 8}
EOF
    cat common.yaml - >cnn.yaml <<EOF
model: {name: cnn}
optimizer: {lr: 0.02, momentum: 0.9}
EOF
    cat common.yaml "$root/tests/gpu/resnet.yaml" >resnet.yaml
    cat common.yaml "$root/tests/gpu/vit.yaml" >vit.yaml
}

unit_test() {
    timed "$build/tests/$1"
}

# train MODEL RUN ARGUMENT...
train() {
    timed "$stint" train "$1.yaml" "run.dir=$2" "${@:3}"
}

# field RUN NAME: from the run's status.
field() {
    "$stint" status "$1" --json | sed -n "0,/^ *\"$2\": \"\?\([^\",]*\).*/s//\1/p"
}

have_same_bits() {
    local first second
    first=$(field "$1" digest)
    second=$(field "$2" digest)
    echo "digests: $first, $second"
    [[ -n $first && $first == "$second" ]]
}

# The first step runs plainly, and the fifth is one launch of a graph.
takes_a_step() {
    train cnn "step-$1" "train.precision=$1" train.steps=5 --ranks 1
}

# stop_and_resume MODEL RUN ARGUMENT...
stop_and_resume() {
    local status=0
    train "$@" --ranks 1 --stop-after 7 || status=$?
    ((status == 75))
    train "$@" --ranks 1
}

# learns_and_resumes MODEL PRECISION. Chance is 0.25, and any seed gives nearly 1.
learns_and_resumes() {
    train "$1" "$1-$2" "train.precision=$2" --ranks 1
    awk -v accuracy="$(field "$1-$2" score)" 'BEGIN { exit !(accuracy > 0.75) }'
    stop_and_resume "$1" "$1-$2-stopped" "train.precision=$2"
    have_same_bits "$1-$2" "$1-$2-stopped"
}

# Two runs may time their plans differently, so one is copied, and its two halves are compared.
keeps_timed_plans() {
    local status=0 keys=(train.precision=bf16 train.autotune=true)

    train cnn tuned "${keys[@]}" --ranks 1 --stop-after 7 || status=$?
    ((status == 75))
    cp -r tuned tuned-stopped
    train cnn tuned "${keys[@]}" --ranks 1
    stop_and_resume cnn tuned-stopped "${keys[@]}"
    have_same_bits tuned tuned-stopped
}

# The log says whether they had a GPU each and used NCCL, or shared one.
two_ranks_agree() {
    local model

    [[ $(ldd "$stint") == *libmpi* ]] || skip "this stint was built without MPI"
    command -v mpirun >/dev/null || skip "no mpirun"
    for model in cnn vit; do
        train "$model" "$model-one" train.precision=bf16 train.steps=8 --ranks 1
        train "$model" "$model-two" train.precision=bf16 train.steps=8 --ranks 2
        have_same_bits "$model-one" "$model-two"
    done
    train cnn inexact train.precision=bf16 train.steps=8 train.exact=false --ranks 2
}

# One rank runs a sharded step from a graph too, so MPI is not needed.
sharded_ranks_agree() {
    local keys=(train.precision=fp16 train.steps=8 optimizer.clip_norm=1) ranks=1 mode

    if [[ $(ldd "$stint") == *libmpi* ]] && command -v mpirun >/dev/null; then
        ranks=2
    fi
    train cnn unsharded "${keys[@]}" train.shard=none --ranks 1
    for mode in optimizer all; do
        train cnn "sharded-$mode" "${keys[@]}" "train.shard=$mode" --ranks "$ranks"
        have_same_bits unsharded "sharded-$mode"
    done
}

# sanitize TOOL MODEL. NVIDIA's kernels would take most of the time, and its libraries make calls
# that they expect to fail.
sanitize() {
    command -v compute-sanitizer >/dev/null || skip "no compute-sanitizer"
    timed compute-sanitizer --tool "$1" --kernel-name kns=stint --report-api-errors no \
        --error-exitcode 1 "$stint" train "$2.yaml" "run.dir=$2-$1" train.precision=bf16 \
        train.steps=5 --ranks 1
}

# with_pytorch SCRIPT MODEL ARGUMENT...
with_pytorch() {
    local -A modules=([resnet50]=torchvision [vit_base]=timm)
    local -A toys=([gpt2]=shakespeare [unet3d]=hippocampus)
    local device=cuda model=$2 module

    if $small; then
        device=cpu model=${toys[$model]:-cnn}
    fi
    module=${modules[$model]:-torch}
    if [[ ! -e has-$module ]]; then
        timed "$PYTHON" -c "import h5py, safetensors, torch, $module; torch.ones(1).to('$device')" ||
            skip "$PYTHON lacks h5py, safetensors, $module or a PyTorch for $device"
        touch "has-$module"
    fi
    timed "$PYTHON" "$root/tests/$1" --stint "$stint" --device cuda --peer-device "$device" \
        --model "$model" "${@:3}"
}

# benchmark MODEL PRECISION CONTENDERS [FLAG]. It measures, and holds no speed against a figure.
# GPT-2's vocabulary is padded for stint alone, as docs/gpu.md advises.
benchmark() {
    local -A sizes=([cnn]="--size 28 --batch 128 --steps 3000"
        [resnet50]="--size 224 --batch 256 --steps 40"
        [vit_base]="--size 224 --batch 128 --steps 40"
        [gpt2]="--size 1024 --batch 16 --steps 40 data.vocabulary=50304"
        [unet3d]="--size 96 --batch 4 --steps 30")
    local -A toy_sizes=([gpt2]="--size 4 --batch 1 --steps 1 model.depth=1 model.width=32"
        [unet3d]="--size 8 --batch 1 --steps 1")
    local size

    $small && sizes[$1]=${toy_sizes[$1]:-"--size 8 --batch 8 --steps 2"}
    read -ra size <<<"${sizes[$1]}"
    with_pytorch bench/train.py "$1" --precision "$2" --only "$3" --rounds 1 "${@:4}" "${size[@]}"
}

agrees_with_pytorch() {
    local size=(--size 224 --batch 32)

    $small && size=(--size 8 --batch 8)
    with_pytorch gpu/numerics.py "$1" "${size[@]}"
}
