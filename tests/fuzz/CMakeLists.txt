# A project of its own, since libFuzzer needs clang and all of stint instrumented; run.sh builds it.
# Each fuzz_NAME.c is a target.
cmake_minimum_required(VERSION 3.22)
project(stint_fuzz LANGUAGES C)

# $CFLAGS comes after these, so it can choose another -O.
set(CMAKE_BUILD_TYPE Fuzz)
string(PREPEND CMAKE_C_FLAGS "-O1 -g1 -fsanitize=address,undefined,fuzzer-no-link "
                             "-fno-sanitize-recover=all ")

set(STINT_MPI OFF)
set(STINT_ONEDNN OFF)
set(STINT_CUDA OFF)
add_subdirectory(../.. stint EXCLUDE_FROM_ALL)

file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source} support.c)
  target_link_libraries(${name} PRIVATE stint_core)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
target_sources(fuzz_exported PRIVATE importing.c)
target_sources(fuzz_imported PRIVATE importing.c)
