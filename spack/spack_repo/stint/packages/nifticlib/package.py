from spack_repo.builtin.build_systems.cmake import CMakePackage

from spack.package import *


class Nifticlib(CMakePackage):
    """The C libraries of the NIfTI formats, with only what stint needs of them."""

    homepage = "https://github.com/NIFTI-Imaging/nifti_clib"
    git = "https://github.com/NIFTI-Imaging/nifti_clib.git"

    version("3.0.1", commit="96b9954fafcf3bd69a4ee2091b0d707ed2077697")

    depends_on("c", type="build")
    depends_on("zlib-api")

    def cmake_args(self) -> "list[str]":
        return [
            self.define("BUILD_SHARED_LIBS", True),
            self.define("NIFTI_BUILD_APPLICATIONS", False),
            # Its tests download their data.
            self.define("BUILD_TESTING", False),
        ]
