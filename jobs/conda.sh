#!/usr/bin/env bash
# Runs a command with the compiler and libraries of jobs/environment.yml, which needs no root.
#
# usage: jobs/conda.sh COMMAND ...
#
# The first time, it makes the environment with micromamba, mamba or conda, in ~/.cache/stint/conda
# or the folder that STINT_CONDA names. A stint that is built with it needs that folder to stay.
set -euo pipefail
jobs=$(dirname "$0")
# shellcheck source=jobs/packages.sh
source "$jobs/packages.sh"

if [[ ${1:--} == -* ]]; then
    sed -n '2,/^set /s/^# \?//p' "$0" >&2
    [[ ${1:-} == --help || ${1:-} == -h ]] && exit 0
    exit 2
fi

prefix=$(realpath -m "${STINT_CONDA:-${XDG_CACHE_HOME:-$HOME/.cache}/stint/conda}")
export PATH=$prefix/bin:$PATH CC=$prefix/bin/gcc CONDA_PREFIX=$prefix
export CMAKE_PREFIX_PATH=$prefix${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}

make_environment() {
    local client verb=(env create --yes)

    client=$(type -P micromamba || type -P mamba || type -P conda) || {
        say "Missing: micromamba, mamba or conda. Load your site's module, or install Miniforge."
        exit 2
    }
    [[ ! -d $prefix/conda-meta ]] || verb=(env update)
    [[ ! -d $prefix/conda-meta || $client == *conda ]] || verb=(install --yes)

    # conda-forge's own micromamba trusts only the certificates that it brings, and not a site's.
    [[ -z ${SSL_CERT_FILE:-} ]] || export MAMBA_SSL_VERIFY=${MAMBA_SSL_VERIFY:-$SSL_CERT_FILE}

    say "Installing jobs/environment.yml from conda-forge into $prefix"
    env -u CONDA_PREFIX "$client" "${verb[@]}" --prefix "$prefix" \
        --file "$jobs/environment.yml" >&2
}

# clone REPOSITORY COMMIT FOLDER
clone() {
    git clone --quiet --no-checkout "$1" "$3"
    git -C "$3" checkout --quiet "$2"
}

# libcsv is one file and Random123 only headers. Neither needs more than the C library.
add_what_conda_lacks() {
    local from=$prefix/stint-sources

    rm -rf "$from"
    if command -v apt-get >/dev/null; then
        unpack_packages "$from" libcsv-dev librandom123-dev
        cp -R "$from"/usr/include/{csv.h,Random123} "$prefix/include"
        cp "$from"/usr/lib/*/libcsv.a "$prefix/lib"
    else
        say "Cloning libcsv and Random123 from their makers"
        clone https://github.com/rgamble/libcsv b1d5212831842ee5869d99bc208a21837e4037d5 "$from/csv"
        clone https://github.com/DEShawResearch/random123 \
            726a093cd9a73f3ec3c8d7a70ff10ed8efec8d13 "$from/random"
        cp -R "$from/csv/csv.h" "$from/random/include/Random123" "$prefix/include"
        "$CC" -O2 -fPIC -c "$from/csv/libcsv.c" -o "$from/libcsv.o"
        "$("$CC" -print-prog-name=ar)" rcs "$prefix/lib/libcsv.a" "$from/libcsv.o"
    fi
    rm -rf "$from"
}

# Debian's archive cannot go into libstint.so, so this takes its shared libraries.
add_nifticlib() {
    local from=$prefix/stint-sources

    mkdir -p "$prefix/include/nifti"
    if command -v apt-get >/dev/null; then
        unpack_packages "$from" libnifti2-dev libniftiio-dev libznz-dev libnifti2-2 libznz3
        cp "$from"/usr/include/nifti/*.h "$prefix/include/nifti"
        cp -P "$from"/usr/lib/*/lib{nifti2,znz}.so* "$prefix/lib"
    else
        say "Cloning nifticlib from its makers"
        clone https://github.com/NIFTI-Imaging/nifti_clib \
            96b9954fafcf3bd69a4ee2091b0d707ed2077697 "$from"
        cp "$from"/{nifti2,znzlib}/*.h "$prefix/include/nifti"
        "$CC" -O2 -fPIC -shared -I"$from/znzlib" "$from/znzlib/znzlib.c" -o "$prefix/lib/libznz.so"
        "$CC" -O2 -fPIC -shared -I"$from/znzlib" "$from/nifti2/nifti2_io.c" -L"$prefix/lib" -lznz \
            -lm -o "$prefix/lib/libnifti2.so"
    fi
    rm -rf "$from"
}

if ! cmp -s "$jobs/environment.yml" "$prefix/stint-environment.yml"; then
    make_environment
    add_what_conda_lacks
    add_nifticlib
    cp "$jobs/environment.yml" "$prefix/stint-environment.yml"
fi
exec "$@"
