# Compiler, tools and libraries from conda-forge, to build stint without root. jobs/conda.sh makes
# this environment, and adds libcsv, Random123 and nifticlib to it. The versions are the tested ones.
name: stint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc=14.4
  - sysroot_linux-64=2.28
  - cmake=4.4
  - make=4.4
  - pkg-config=0.29
  - hdf5=2.2.*=nompi*
  - onednn=3.13.*=omp*
  - openmpi=5.0
  - libjpeg-turbo=3.2
  - libpng=1.6
  - libtiff=4.7
  - libexif=0.6
  - libutf8proc=2.11
  - libzip=1.12
  - zlib=1.3
  - yaml=0.2
  - jansson=2.15
  - xxhash=0.8
  - liblzf=3.6
  - blosc=1.21
  - zstd=1.5
  - lz4-c=1.10
  - libcurl=8
