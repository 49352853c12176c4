# Each tests/unit/test_*.c is a cmocka program with the label "unit", and each tests/tools/*.c is a
# program that the end-to-end tests call. Those tests are pytest's; tests/run.sh runs everything.

add_library(stint_cmocka INTERFACE)
stint_require(stint_cmocka HEADER cmocka.h NAMES cmocka PACKAGE libcmocka-dev)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c reference/*.c)
add_library(stint_test_support STATIC ${support_sources})
target_include_directories(stint_test_support PUBLIC .)
target_link_libraries(stint_test_support PUBLIC stint_core stint_cmocka)

file(GLOB programs CONFIGURE_DEPENDS unit/test_*.c tools/*.c)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE stint_test_support)
  if(name MATCHES "^test_")
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 600)
  endif()
endforeach()

# Programs as users write them, which know stint.h and the shared library alone.
file(GLOB parts_sources CONFIGURE_DEPENDS library/parts*.c)
add_executable(with_parts ${parts_sources})
add_executable(with_runs library/runs.c)
target_link_libraries(with_parts PRIVATE stint::stint m)
target_link_libraries(with_runs PRIVATE stint::stint)
if(STINT_MPI)
  target_compile_definitions(with_runs PRIVATE STINT_MPI)
  target_link_libraries(with_runs PRIVATE MPI::MPI_C)
endif()

# Each tests/shims/NAME.c is a library, tests/NAME.so, that tests preload to cause a fault or to watch.
file(GLOB shims CONFIGURE_DEPENDS shims/*.c)
foreach(source ${shims})
  get_filename_component(name ${source} NAME_WE)
  add_library(${name} MODULE ${source})
  set_target_properties(${name} PROPERTIES PREFIX "")
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
endforeach()

# Processors without AVX-512 multiply in another way.
foreach(name test_cell test_matrix test_cpu_kernels test_ops test_ops_convolutions test_ops_generic test_ops_tokens
             test_ops_weights)
  add_test(NAME ${name}_avx2 COMMAND ${name})
  set_tests_properties(${name}_avx2 PROPERTIES LABELS unit TIMEOUT 600
                                               ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
endforeach()
foreach(name test_cell test_matrix test_cpu_kernels)
  add_test(NAME ${name}_plain COMMAND ${name})
  set_tests_properties(${name}_plain PROPERTIES LABELS unit ENVIRONMENT ONEDNN_MAX_CPU_ISA=SSE41)
endforeach()

if(STINT_CUDA)
  # What the acceptance test runs on a real GPU, besides stint.
  add_executable(test_nccl ${CMAKE_CURRENT_SOURCE_DIR}/gpu/test_nccl.c)
  target_link_libraries(test_nccl PRIVATE stint_test_support)
  file(GLOB carried_tests CONFIGURE_DEPENDS unit/test_ops*.c gpu/test_*.c)
  list(TRANSFORM carried_tests REPLACE ".*/(.*)\\.c$" "\\1")
  add_custom_target(carried DEPENDS stint ${carried_tests})
  install(TARGETS stint DESTINATION . COMPONENT carried EXCLUDE_FROM_ALL)
  install(TARGETS ${carried_tests} DESTINATION tests COMPONENT carried EXCLUDE_FROM_ALL)

  add_subdirectory(cuda)
endif()

# Never built here: it tells clang-tidy how the fuzz targets compile. fuzz/run.sh builds them.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.c)
add_library(stint_fuzz_sources OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
target_link_libraries(stint_fuzz_sources PRIVATE stint_test_support)
