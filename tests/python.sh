# shellcheck shell=bash
# Puts the Python of the tests and benchmarks first on PATH, and makes it from conda-forge if need
# be: Debian's PyTorch is too old for the tests, and Ubuntu has none. It needs jobs/packages.sh.

python_folder=${STINT_PYTHON:-${XDG_CACHE_HOME:-$HOME/.cache}/stint/python}
conda_packages=(python=3.12 pip pytorch-cpu 'torchvision[build=cpu*]' timm safetensors scikit-learn
    transformers h5py netcdf4 nibabel tifffile pillow pyyaml pytest pytest-xdist ruff mypy
    hydra-core micromamba)

# From its makers, on PyPI: conda-forge's build would hold HDF5 back at 1.14.
plugin_package=hdf5plugin==7.1.0

make_python() {
    local verb=create installer=$python_folder-installer

    say "Installing from conda-forge into $python_folder: ${conda_packages[*]}"
    if command -v micromamba >/dev/null; then
        [[ -d $python_folder/conda-meta ]] && verb=install
        micromamba "$verb" --yes --quiet --prefix "$python_folder" --override-channels \
            --channel conda-forge "${conda_packages[@]}"
        return
    fi

    install_packages python3-venv ca-certificates
    say "Installing conda's own client, py-rattler, with pip into $installer"
    python3 -m venv "$installer"
    "$installer/bin/pip" install --quiet py-rattler
    "$installer/bin/python" tests/support/conda_install.py "$python_folder" "${conda_packages[@]}"
}

python_packages="${conda_packages[*]} $plugin_package"
if [[ $(cat "$python_folder/stint-packages" 2>/dev/null) != "$python_packages" ]]; then
    make_python
    "$python_folder/bin/python" -m pip install --quiet --no-deps "$plugin_package"
    echo "$python_packages" >"$python_folder/stint-packages"
fi

# MLflow, TensorBoard, Aim and Polyaxon come from their makers, on PyPI, into a Python of their own.
trackers_folder=$python_folder-trackers
if ! cmp -s tests/support/trackers.txt "$trackers_folder/stint-packages"; then
    say "Installing tests/support/trackers.txt with pip into $trackers_folder"
    "$python_folder/bin/python" -m venv --clear --without-pip "$trackers_folder"
    "$python_folder/bin/python" -m pip --python "$trackers_folder" install --quiet --no-deps \
        --no-compile --requirement tests/support/trackers.txt
    cp tests/support/trackers.txt "$trackers_folder/stint-packages"
fi

# Only these three, so that the environment's own HDF5 tools and libraries stay out of the build.
mkdir -p "$python_folder/tools"
printf '#!/bin/sh\nexec "%s" "$@"\n' "$python_folder/bin/python" >"$python_folder/tools/python"
chmod +x "$python_folder/tools/python"
ln -sf "$python_folder"/bin/{ruff,micromamba} "$python_folder/tools"
PATH=$python_folder/tools:$PATH
