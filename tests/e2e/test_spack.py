"""The Spack recipe is in step with CMake. Spack is not run: these stand in for its directives."""

import re
import runpy
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest
import yaml

from harness import ROOT, STINT, status_of, stint

REPOSITORY = ROOT / "spack/spack_repo/stint"
CMAKE = "".join(path.read_text() for path in [ROOT / "CMakeLists.txt", *ROOT.glob("cmake/*.cmake")])
FOR_DEVELOPERS = {"STINT_TESTS", "STINT_WERROR"}

# The Spack package that has each header.
PROVIDERS = {
    "hdf5.h": "hdf5",
    "szlib.h": "libaec",
    "libaec.h": "libaec",
    "png.h": "libpng",
    "jpeglib.h": "libjpeg-turbo",
    "libexif/exif-data.h": "libexif",
    "tiffio.h": "libtiff",
    "nifti2_io.h": "nifticlib",
    "znzlib.h": "nifticlib",
    "blosc.h": "c-blosc",
    "zstd.h": "zstd",
    "lz4.h": "lz4",
    "csv.h": "libcsv",
    "utf8proc.h": "utf8proc",
    "zip.h": "libzip",
    "zlib.h": "zlib-api",
    "yaml.h": "libyaml",
    "jansson.h": "jansson",
    "xxhash.h": "xxhash",
    "lzf.h": "liblzf",
    "Random123/philox.h": "random123",
    "oneapi/dnnl/dnnl.h": "onednn",
    "curl/curl.h": "curl",
}


class CMakePackage:
    prefix = SimpleNamespace(bin=SimpleNamespace(stint=STINT))
    spec = SimpleNamespace(
        satisfies=lambda wish: wish.startswith("+"),
        variants={"cuda_arch": SimpleNamespace(value=("80", "90"))},
    )

    def define(self, option, value):
        return option, value

    define_from_variant = define


def executable(program):
    return lambda *words, ignore_errors=0: stint(*words, program=program, status=ignore_errors)


@pytest.fixture
def recipe(monkeypatch):
    found = SimpleNamespace(variants={"cuda"}, dependencies=set())
    modules = {
        "spack.package": {
            "version": lambda *_, **__: None,
            "conflicts": lambda *_, **__: None,
            "variant": lambda name, **_: found.variants.add(name),
            "depends_on": lambda spec, **_: found.dependencies.add(re.match(r"[\w-]+", spec)[0]),
            "Executable": executable,
        },
        "spack_repo.builtin.build_systems.cmake": {"CMakePackage": CMakePackage},
        "spack_repo.builtin.build_systems.cuda": {
            "CudaPackage": type("CudaPackage", (), {"cuda_arch_values": ["90"]})
        },
    }
    for name, contents in modules.items():
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
        vars(sys.modules[name]).update(contents)

    found.package = runpy.run_path(REPOSITORY / "packages/stint/package.py")["Stint"]()
    return found


def test_each_cmake_option_has_a_variant_and_a_line_in_the_manual(recipe):
    options = set(re.findall(r"^option\((\w+)", CMAKE, re.M))
    defined = dict(recipe.package.cmake_args())

    assert defined.pop("CMAKE_CUDA_ARCHITECTURES") == ("80", "90")
    assert defined.keys() == options - FOR_DEVELOPERS
    assert set(defined.values()) == recipe.variants

    manual = (ROOT / "docs/installing.md").read_text()
    for option, variant in defined.items():
        assert f"| `{option}` | `{variant}` |" in manual


def test_each_library_that_cmake_requires_is_a_dependency(recipe):
    headers = re.findall(r"stint_require\(\w+ HEADER (\S+)", CMAKE)
    tools = {"c", "cxx", "cmake", "pkgconfig", "gettext", "mpi", "cuda", "cudnn", "nccl"}
    assert recipe.dependencies == {PROVIDERS[header] for header in headers} | tools


def test_the_smoke_test_passes(recipe):
    recipe.package.test_same_bits()
    assert len(status_of("parts")["stints"]) == 2


def test_the_environment_and_the_recipe_point_into_the_checkout(recipe):
    environment = yaml.safe_load((ROOT / "spack/spack.yaml").read_text())["spack"]
    namespace = yaml.safe_load((REPOSITORY / "repo.yaml").read_text())["repo"]["namespace"]

    assert Path(environment["repos"][namespace].replace("$env", f"{ROOT}/spack")) == REPOSITORY
    assert recipe.package.git == ROOT.as_uri()
