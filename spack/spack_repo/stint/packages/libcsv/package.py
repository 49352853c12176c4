from spack_repo.builtin.build_systems.autotools import AutotoolsPackage

from spack.package import *


class Libcsv(AutotoolsPackage):
    """A small C library that reads and writes CSV. Spack's own repository lacks it."""

    homepage = "https://github.com/rgamble/libcsv"
    git = "https://github.com/rgamble/libcsv.git"

    license("LGPL-2.1-or-later")  # type: ignore[call-arg]

    # Its repository has no tags.
    version("3.0.3", commit="b1d5212831842ee5869d99bc208a21837e4037d5")

    depends_on("c", type="build")
    depends_on("autoconf", type="build")
    depends_on("automake", type="build")
    depends_on("libtool", type="build")

    # A clone's files all have new times, so make would ask for the automake that made them.
    force_autoreconf = True

    def configure_args(self) -> "list[str]":
        return ["--with-pic"]
