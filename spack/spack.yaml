# A Spack environment for stint, on the site's own Slurm. Edit the three places that are marked.
spack:
  repos:
    stint: $env/spack_repo/stint
  specs:
    # 1. Your GPUs; without any, ~cuda. And your interconnect: auto takes the libraries that this
    # machine has, and Spack's default, none, leaves only TCP.
    - stint +cuda cuda_arch=90 ^openmpi@5 schedulers=slurm fabrics=auto
  concretizer:
    unify: true
  view: false
  packages:
    slurm:
      buildable: false
      externals:
        # 2. What `sinfo --version` says, and the folder above its bin/.
        - spec: slurm@23-11-1-1
          prefix: /usr
  modules:
    default:
      enable: [lmod, tcl]
      roots:
        lmod: $env/modules/lmod
        tcl: $env/modules/tcl
      lmod:
        # 3. The system's compiler.
        core_compilers: [gcc@12.2.0]
        hierarchy: [mpi]
        all: {autoload: direct}
      tcl:
        all: {autoload: direct}
