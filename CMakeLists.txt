cmake_minimum_required(VERSION 3.22)
project(stint VERSION 0.1.0 LANGUAGES C)

option(STINT_MPI "Train on several ranks, through MPI" ON)
option(STINT_ONEDNN "Build the CPU back end, on oneDNN" ON)
option(STINT_STATIC "Link in every dependency that has an archive" ON)
option(STINT_TESTS "Build the tests; needs cmocka" OFF)
option(STINT_WERROR "Treat compiler warnings as errors" OFF)
set(STINT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The program and the shared library are made of the same objects.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-fno-semantic-interposition>")

# Without contraction, a vector loop's body and its tail round alike.
set(c_options -ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra -Wshadow
              -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wno-missing-field-initializers)
if(STINT_WERROR)
  list(APPEND c_options -Werror)
endif()
if(STINT_SANITIZE)
  list(APPEND c_options -g1 -fsanitize=${STINT_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${STINT_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${c_options}>")

include(cmake/dependencies.cmake)

# Everything but main(). A new file in one of these folders needs no entry here.
foreach(module cli api jobs track train store data model graph config base)
  file(GLOB_RECURSE module_sources CONFIGURE_DEPENDS src/${module}/*.c)
  list(APPEND core_sources ${module_sources})
endforeach()
file(GLOB nested_sources CONFIGURE_DEPENDS src/backend/*.c src/cluster/*.c src/cluster/slurm/*.c)
set(cli_sources ${PROJECT_SOURCE_DIR}/src/cli/start.c)
list(REMOVE_ITEM core_sources ${cli_sources})
add_library(stint_core STATIC ${core_sources} ${nested_sources})
target_include_directories(stint_core PUBLIC src)
target_compile_definitions(stint_core PUBLIC _GNU_SOURCE STINT_VERSION="${PROJECT_VERSION}")
target_link_libraries(stint_core PUBLIC stint_dependencies)

if(STINT_MPI)
  target_sources(stint_core PRIVATE src/cluster/transport/mpi.c src/cluster/transport/fence.c
                                    src/cluster/transport/library.c)
  target_compile_definitions(stint_core PUBLIC STINT_MPI)
  target_link_libraries(stint_core PUBLIC MPI::MPI_C)
else()
  target_sources(stint_core PRIVATE src/cluster/transport/none.c)
endif()

if(STINT_ONEDNN)
  include(cmake/cpu.cmake)
  target_compile_definitions(stint_core PUBLIC STINT_ONEDNN)
  target_link_libraries(stint_core PUBLIC stint_onednn)
endif()

include(cmake/cuda.cmake)
include(cmake/embed.cmake)
include(cmake/report.cmake)
include(cmake/templates.cmake)

add_executable(stint ${cli_sources})
target_link_libraries(stint PRIVATE stint_core)

include(cmake/library.cmake)
include(cmake/install.cmake)

if(STINT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
