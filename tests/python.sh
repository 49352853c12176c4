# shellcheck shell=bash
# Puts the Python of the tests and benchmarks first on PATH, and makes it if need be: from
# conda-forge where micromamba is installed, and else from Debian's packages, whose PyTorch is older.
# It needs jobs/packages.sh.

python_folder=${STINT_PYTHON:-${XDG_CACHE_HOME:-$HOME/.cache}/stint/python}
conda_packages=(python=3.12 pytorch-cpu 'torchvision=*=cpu*' h5py netcdf4 pillow pyyaml pytest ruff
    timm safetensors scikit-learn)
debian_python_packages=(python3-venv python3-torch python3-torchvision python3-h5py python3-netcdf4
    python3-pil python3-yaml python3-pytest python3-sklearn)
pip_packages=(ruff 'numpy<2' timm safetensors)

make_python() {
    if command -v micromamba >/dev/null; then
        say "Installing from conda-forge into $python_folder: ${conda_packages[*]}"
        local verb=create
        [[ -d $python_folder/conda-meta ]] && verb=install
        micromamba "$verb" --yes --quiet --prefix "$python_folder" --override-channels \
            --channel conda-forge "${conda_packages[@]}"
        return
    fi

    install_packages "${debian_python_packages[@]}"
    say "Installing with pip into $python_folder: ${pip_packages[*]}"
    /usr/bin/python3 -m venv --system-site-packages "$python_folder"
    "$python_folder/bin/pip" install --quiet "${pip_packages[@]}"
}

if [[ $(cat "$python_folder/stint-packages" 2>/dev/null) != "${conda_packages[*]}" ]]; then
    make_python
    echo "${conda_packages[*]}" >"$python_folder/stint-packages"
fi

# Only these two, so that the environment's own HDF5 tools and libraries stay out of the build.
mkdir -p "$python_folder/tools"
printf '#!/bin/sh\nexec "%s" "$@"\n' "$python_folder/bin/python" >"$python_folder/tools/python"
chmod +x "$python_folder/tools/python"
ln -sf "$python_folder/bin/ruff" "$python_folder/tools/ruff"
PATH=$python_folder/tools:$PATH
