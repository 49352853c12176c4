# shellcheck shell=bash
# What stint needs from Debian or Ubuntu, and how to get it. For quickstart.sh and tests/run.sh.

# shellcheck disable=SC2034
build_packages=(build-essential cmake pkg-config libhdf5-dev libaec-dev zlib1g-dev libdnnl-dev
    libopenmpi-dev openmpi-bin libyaml-dev libjansson-dev libxxhash-dev librandom123-dev liblzf-dev
    libjpeg-dev libpng-dev libexif-dev libcsv-dev libutf8proc-dev libcurl4-openssl-dev libzip-dev
    libtiff-dev libnifti2-dev libniftiio-dev libznz-dev libblosc-dev libsnappy-dev libzstd-dev
    liblz4-dev)
# shellcheck disable=SC2034
slurm_packages=(slurmctld slurmd slurm-client munge libnss-wrapper)

say() {
    printf '\n==> %s\n' "$*" >&2
}

# Installs those of the packages that are missing. Where it cannot, it names them and goes on, since
# a cluster often has them as modules instead.
install_packages() {
    local package missing=() as_root=()

    if ! command -v apt-get >/dev/null; then
        say "This is not Debian or Ubuntu, so nothing is installed. Needed, by their Debian names: $*"
        return
    fi

    for package in "$@"; do
        if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
            missing+=("$package")
        fi
    done
    if ((${#missing[@]} == 0)); then
        return
    fi

    say "Installing with apt-get: ${missing[*]}"
    if ((EUID != 0)); then
        as_root=(sudo)
        if ! command -v sudo >/dev/null || ! sudo true; then
            say "That needs root. Going on, in case they are installed in another way."
            return
        fi
    fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# unpack_packages FOLDER PACKAGE ...: without root, and without what the packages depend on.
unpack_packages() {
    local folder=$1 file
    shift

    say "Unpacking into $folder: $*"
    mkdir -p "$folder"
    (cd "$folder" && apt-get download -qq "$@")
    for file in "$folder"/*.deb; do
        dpkg-deb --extract "$file" "$folder"
        rm "$file"
    done
}
