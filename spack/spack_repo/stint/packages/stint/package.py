from pathlib import Path

from spack_repo.builtin.build_systems.cmake import CMakePackage
from spack_repo.builtin.build_systems.cuda import CudaPackage

from spack.package import *

SMOKE_CONFIG = """
data: {train: {path: shards}}
model: {name: mlp, hidden: [8]}
train: {epochs: 2, batch: 8, micro_batch: 2}
run: {device: cpu}
"""


class Stint(CMakePackage, CudaPackage):
    """Trains neural networks as Slurm batch jobs. However often a run is interrupted, and on
    however many ranks it continues, it ends with the same bits."""

    # The checkout that holds this file.
    git = Path(__file__).resolve().parents[5].as_uri()

    version("main", branch="main")

    variant("mpi", default=True, description="Train on several ranks")
    variant("onednn", default=True, description="Build the CPU back end")
    variant("static", default=True, description="Link in every dependency that has an archive")
    variant("tracking", default=True, description="Send runs to MLflow, through libcurl")

    depends_on("c", type="build")
    depends_on("cxx", type="build", when="+cuda")
    depends_on("cmake@3.22:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("random123", type="build")

    depends_on("hdf5@1.10.7: ~mpi +szip")
    depends_on("libaec", when="+static")
    depends_on("zlib-api")
    depends_on("libjpeg-turbo")
    depends_on("libpng@1.6.37:")
    depends_on("libtiff@4.1:")
    depends_on("nifticlib")
    depends_on("c-blosc@1.17:")
    depends_on("zstd")
    depends_on("lz4")
    depends_on("libexif")
    depends_on("gettext", when="+static")  # for libintl, which libexif's archive needs
    depends_on("libcsv")
    depends_on("utf8proc")
    depends_on("libzip")
    depends_on("libyaml")
    depends_on("jansson")
    depends_on("xxhash@0.8:")
    depends_on("liblzf cflags=-fPIC")  # only an archive, which goes into libstint.so too
    depends_on("onednn@2.6: cpu_runtime=omp", when="+onednn")
    depends_on("curl", when="+tracking")

    # `stint train --ranks` runs mpirun.
    depends_on("mpi", type=("build", "link", "run"), when="+mpi")
    conflicts("^openmpi@:4.0")
    conflicts(
        "^openmpi@:4 schedulers=slurm ~legacylaunchers",
        msg="that Open MPI has no mpirun; take openmpi@5: or add +legacylaunchers",
    )

    depends_on("cuda@12.8:", when="+cuda")
    depends_on("cudnn@9", when="+cuda")
    depends_on("nccl", when="+cuda")
    for arch in CudaPackage.cuda_arch_values:
        depends_on(f"nccl cuda_arch={arch}", when=f"+cuda cuda_arch={arch}")

    conflicts("cuda_arch=none", when="+cuda", msg="name your GPUs, as in cuda_arch=90")
    conflicts("~onednn", when="~cuda", msg="stint needs a back end: +onednn or +cuda")

    def cmake_args(self) -> "list[str]":
        arguments = [
            self.define_from_variant("STINT_MPI", "mpi"),
            self.define_from_variant("STINT_ONEDNN", "onednn"),
            self.define_from_variant("STINT_CUDA", "cuda"),
            self.define_from_variant("STINT_STATIC", "static"),
            self.define_from_variant("STINT_CURL", "tracking"),
        ]
        if self.spec.satisfies("+cuda"):
            architectures = self.spec.variants["cuda_arch"].value
            arguments.append(self.define("CMAKE_CUDA_ARCHITECTURES", architectures))
        return arguments

    def test_same_bits(self) -> None:
        """train a small network at once and in two stints, and compare the results"""
        if self.spec.satisfies("~onednn"):
            raise SkipTest("this trains on the CPU, so it needs +onednn")

        stint = Executable(self.prefix.bin.stint)
        rows = [f"{index % 7},{index % 5},{index % 2}\n" for index in range(32)]
        Path("table.csv").write_text("a,b,label\n" + "".join(rows))
        Path("smoke.yaml").write_text(SMOKE_CONFIG)

        stint("pack", "table.csv", "--target", "label", "-o", "shards")
        stint("train", "smoke.yaml", "run.dir=whole")
        stint("train", "smoke.yaml", "run.dir=parts", "--stop-after", "3", ignore_errors=75)
        stint("train", "smoke.yaml", "run.dir=parts")
        stint("compare", "whole", "parts")
