# shellcheck shell=bash
# What other clusters have, for the tests: Debian 13's Slurm 24.11, and MPICH. Both are only
# unpacked, so the system's own Slurm and MPI stay as they are. It needs jobs/packages.sh.

sites_folder=${XDG_CACHE_HOME:-$HOME/.cache}/stint
slurm_folder=$sites_folder/slurm-24.11
mpich_folder=$sites_folder/mpich
libraries=usr/lib/$(gcc -print-multiarch)

# Downloads packages of Debian 13, and all that they depend on, from the mirror that apt uses.
unpack_from_trixie() {
    local folder=$1 apt=$1/apt mirror file
    shift

    # shellcheck disable=SC2016 # apt's own variable
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    local options=(-qq -o "Dir::Etc::SourceList=$apt/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$apt/lists" -o "Dir::State::Status=$apt/status" -o "Dir::Cache=$apt"
        -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true)

    mkdir -p "$apt"/{lists,archives}/partial
    touch "$apt/status"
    echo "deb ${mirror:?apt knows no mirror of Debian} trixie main" >"$apt/sources.list"
    apt-get "${options[@]}" update
    apt-get "${options[@]}" install --download-only --no-install-recommends "$@"
    for file in "$apt"/archives/*.deb; do
        dpkg-deb --extract "$file" "$folder"
    done
    rm -r "$apt"
}

# Its programs are pointed at Debian 13's loader and libraries. Unlike in a chroot, their jobs then
# see this machine's files and MPI, and none of it needs root.
unpack_slurm() {
    local root=$slurm_folder lib=$slurm_folder/$libraries program
    local pmix=/$libraries/pmix2/lib

    say "Unpacking Debian 13's Slurm into $root"
    rm -rf "$root"
    unpack_from_trixie "$root" slurmctld slurmd slurm-client libpmix2t64

    mkdir "$root/programs" "$root/daemons"
    cp "$root"/usr/bin/{salloc,sbatch,scancel,scontrol,sinfo,squeue,srun} "$root/programs"
    cp "$root/usr/sbin/slurmctld-wlm" "$root/programs/slurmctld"
    cp "$root/usr/sbin/slurmd-wlm" "$root/daemons/slurmd"
    cp "$root/usr/sbin/slurmstepd-wlm" "$root/daemons/slurmstepd"
    for program in "$root"/{programs,daemons}/*; do
        patchelf --set-interpreter "$(echo "$lib"/ld-linux*.so.?)" --force-rpath \
            --set-rpath "$lib/slurm-wlm:$lib" "$program"
    done

    # The plugin opens PMIx in a fixed folder. Slashes fill the new name up to the old one's length.
    LC_ALL=C sed -i "s|$pmix|$(printf "%-${#pmix}s" "\$ORIGIN/.." | tr ' ' /)|" \
        "$lib/slurm-wlm/mpi_pmix_v5.so"

    ln -s "$lib/slurm-wlm" "$root/plugins"
    printf '#!/bin/sh\nexec "%s/slurmd" -d "%s/slurmstepd" "$@"\n' "$root/daemons" "$root/daemons" \
        >"$root/programs/slurmd"
    chmod +x "$root/programs/slurmd"
}

# With a compiler wrapper that knows the folder, by which CMake finds it.
unpack_mpich() {
    local root=$mpich_folder lib=$mpich_folder/$libraries

    rm -rf "$root"
    unpack_packages "$root" mpich libmpich12 libmpich-dev 'libslurm[0-9][0-9]$'
    patchelf --set-rpath "$lib" "$root"/usr/bin/{mpiexec.hydra,hydra_pmi_proxy}
    sed "s|=/usr|=$root/usr|" "$root/usr/bin/mpicc.mpich" >"$root/mpicc"
    chmod +x "$root/mpicc"
}

[[ -x $slurm_folder/programs/slurmd ]] || unpack_slurm
[[ -x $mpich_folder/mpicc ]] || unpack_mpich
