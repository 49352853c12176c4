# Finds the libraries that stint stands on, and gathers them in the target stint_dependencies.
# With STINT_STATIC an archive is preferred wherever one exists.

find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS C)
find_package(PkgConfig REQUIRED)

add_library(stint_dependencies INTERFACE)

# Adds a library to a target, or stops with the name of the package that provides it.
function(stint_require target)
  cmake_parse_arguments(PARSE_ARGV 1 wanted "" "HEADER;PACKAGE" "NAMES;HINTS;SUFFIXES")
  if(STINT_STATIC)
    list(PREPEND CMAKE_FIND_LIBRARY_SUFFIXES .a)
  endif()
  string(MAKE_C_IDENTIFIER "STINT_${wanted_HEADER}" found)

  find_path(${found}_INCLUDE ${wanted_HEADER} HINTS ${wanted_HINTS}
            PATH_SUFFIXES ${wanted_SUFFIXES})
  set(library "")
  if(wanted_NAMES)
    find_library(${found}_LIBRARY NAMES ${wanted_NAMES} HINTS ${wanted_HINTS})
    set(library ${${found}_LIBRARY})
  endif()
  if(NOT ${found}_INCLUDE OR library MATCHES "NOTFOUND$")
    message(FATAL_ERROR "Missing: the library of ${wanted_HEADER} (on Debian and Ubuntu, the "
                        "package ${wanted_PACKAGE}). If it is installed, add its prefix to "
                        "CMAKE_PREFIX_PATH.")
  endif()

  target_include_directories(${target} SYSTEM INTERFACE ${${found}_INCLUDE})
  target_link_libraries(${target} INTERFACE ${library})
  set(stint_last_library "${library}" PARENT_SCOPE)
endfunction()

# If the last library is an archive, adds those that it may have been built with, where they exist.
function(stint_complete_archive)
  if(NOT stint_last_library MATCHES "\\.a$")
    return()
  endif()
  list(PREPEND CMAKE_FIND_LIBRARY_SUFFIXES .a)
  foreach(name ${ARGN})
    find_library(STINT_${name}_LIBRARY ${name})
    if(STINT_${name}_LIBRARY)
      target_link_libraries(stint_dependencies INTERFACE ${STINT_${name}_LIBRARY})
    endif()
  endforeach()

  # Lerc and Snappy are written in C++.
  if(Lerc IN_LIST ARGN OR snappy IN_LIST ARGN)
    set(stint_cxx_runtime stdc++ PARENT_SCOPE)
  endif()
endfunction()

# Debian keeps HDF5 in a folder of its own, which only pkg-config knows.
pkg_search_module(HDF5 QUIET hdf5-serial hdf5)
stint_require(stint_dependencies HEADER hdf5.h NAMES hdf5 PACKAGE libhdf5-dev
              HINTS ${HDF5_INCLUDE_DIRS} ${HDF5_LIBRARY_DIRS})
if(stint_last_library MATCHES "\\.a$")
  stint_require(stint_dependencies HEADER szlib.h NAMES sz PACKAGE libaec-dev)
  stint_require(stint_dependencies HEADER libaec.h NAMES aec PACKAGE libaec-dev)
endif()
stint_require(stint_dependencies HEADER tiffio.h NAMES tiff PACKAGE libtiff-dev)
stint_complete_archive(webp sharpyuv lzma Lerc jbig deflate)
stint_require(stint_dependencies HEADER nifti2_io.h NAMES nifti2 PACKAGE libnifti2-dev
              SUFFIXES nifti)
stint_require(stint_dependencies HEADER znzlib.h NAMES znz PACKAGE libznz-dev SUFFIXES nifti)

# jobs/conda.sh takes the system's nifticlib, which knows a newer C library than conda links with.
if(stint_last_library MATCHES "\\.so$")
  target_link_options(stint_dependencies INTERFACE LINKER:--allow-shlib-undefined)
endif()

stint_require(stint_dependencies HEADER blosc.h NAMES blosc PACKAGE libblosc-dev)
stint_complete_archive(snappy)
stint_require(stint_dependencies HEADER zstd.h NAMES zstd PACKAGE libzstd-dev)
stint_require(stint_dependencies HEADER lz4.h NAMES lz4 PACKAGE liblz4-dev)
stint_require(stint_dependencies HEADER png.h NAMES png16 png PACKAGE libpng-dev)
stint_require(stint_dependencies HEADER jpeglib.h NAMES jpeg PACKAGE libjpeg-dev)
stint_require(stint_dependencies HEADER libexif/exif-data.h NAMES exif PACKAGE libexif-dev)

# Spack's libexif takes its translations from libintl. Elsewhere the C library has them.
stint_complete_archive(intl)

stint_require(stint_dependencies HEADER csv.h NAMES csv PACKAGE libcsv-dev)
stint_require(stint_dependencies HEADER utf8proc.h NAMES utf8proc PACKAGE libutf8proc-dev)

# Always shared: Debian has no archive, and what one would need depends on how it was configured.
stint_require(stint_dependencies HEADER zip.h NAMES libzip.so PACKAGE libzip-dev)

stint_require(stint_dependencies HEADER zlib.h NAMES z PACKAGE zlib1g-dev)
stint_require(stint_dependencies HEADER yaml.h NAMES yaml PACKAGE libyaml-dev)
stint_require(stint_dependencies HEADER jansson.h NAMES jansson PACKAGE libjansson-dev)
stint_require(stint_dependencies HEADER xxhash.h NAMES xxhash PACKAGE libxxhash-dev)
stint_require(stint_dependencies HEADER Random123/philox.h PACKAGE librandom123-dev)

# Debian and conda-forge keep lzf.h in a folder of its own too.
pkg_search_module(LZF QUIET liblzf)
stint_require(stint_dependencies HEADER lzf.h NAMES lzf PACKAGE liblzf-dev
              HINTS ${LZF_INCLUDE_DIRS} ${LZF_LIBRARY_DIRS})

target_link_libraries(stint_dependencies INTERFACE ${stint_cxx_runtime} OpenMP::OpenMP_C
                                                   Threads::Threads m ${CMAKE_DL_LIBS})

if(STINT_MPI)
  find_package(MPI COMPONENTS C)
  if(NOT MPI_C_FOUND)
    message(FATAL_ERROR "Missing: MPI (on Debian and Ubuntu, the package libopenmpi-dev). "
                        "Load your site's MPI module, or build for one rank with -DSTINT_MPI=OFF.")
  endif()
endif()

if(STINT_ONEDNN)
  add_library(stint_onednn INTERFACE)
  stint_require(stint_onednn HEADER oneapi/dnnl/dnnl.h NAMES dnnl PACKAGE libdnnl-dev)
endif()

# Only the header: the library is loaded when MLflow is used, since it brings some thirty others.
option(STINT_CURL "Send runs to MLflow, through libcurl" ON)
if(STINT_CURL)
  stint_require(stint_dependencies HEADER curl/curl.h PACKAGE libcurl4-openssl-dev)
  set_property(SOURCE src/track/mlflow/http.c PROPERTY COMPILE_DEFINITIONS STINT_CURL)
endif()
