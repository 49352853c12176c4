# The GPU back end without a GPU: the same host code and the same kernels, on an emulator of CUDA's
# runtime, with stand-ins for NVIDIA's libraries in emulated/. Each test_*.c here is a cmocka
# program on the emulator; the end-to-end tests call stint-emulated.

enable_language(CXX)
set(stand_ins ${PROJECT_BINARY_DIR}/emulated)

# A file that includes each .cu file, because one source cannot have two languages.
foreach(source ${kernel_sources})
  get_filename_component(name ${source} NAME_WE)
  file(CONFIGURE OUTPUT kernels/${name}.cpp CONTENT "#include \"${source}\"\n")
  list(APPEND host_kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels/${name}.cpp)
endforeach()

# A pack that is not aligned faults on a GPU, so it traps here.
set_source_files_properties(
  ${host_kernels} PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR}/emulator/device
  COMPILE_OPTIONS "-fsanitize=alignment;-fsanitize-undefined-trap-on-error;-Wno-unknown-pragmas")

file(GLOB emulator_sources CONFIGURE_DEPENDS emulator/*.cpp emulator/*.c)
add_library(stint_emulator OBJECT ${emulator_sources} ${host_kernels})
target_include_directories(stint_emulator PUBLIC ..)
set_target_properties(stint_emulator PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_compile_options(stint_emulator PRIVATE -O2 -ffp-contract=off -fno-strict-aliasing -Wall
                       -Wextra -fcf-protection=none $<$<BOOL:${STINT_WERROR}>:-Werror>)
target_link_libraries(stint_emulator PUBLIC stint_core)

# An RPATH, unlike a RUNPATH, comes before LD_LIBRARY_PATH, which may lead to the real libraries.
target_link_options(stint_emulator INTERFACE LINKER:--disable-new-dtags)
foreach(call backend_create dlopen MPI_Allreduce MPI_Allgather MPI_Bcast MPI_Barrier MPI_Waitall
             MPI_Comm_split_type)
  target_link_options(stint_emulator INTERFACE LINKER:--wrap=${call})
endforeach()

# A stand-in takes the emulator's functions from the program that loads it.
add_custom_target(stint_stand_ins)
function(stint_stand_in folder file)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  if(NOT sources)
    return()
  endif()
  add_library(stand_in_${folder} MODULE ${sources})
  set_target_properties(stand_in_${folder} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
                                                      LIBRARY_OUTPUT_DIRECTORY ${stand_ins})
  target_include_directories(stand_in_${folder} PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(stand_in_${folder} PRIVATE _GNU_SOURCE)
  target_link_libraries(stand_in_${folder} PRIVATE stint_cuda_headers m ${ARGN})
  add_dependencies(stint_stand_ins stand_in_${folder})
endfunction()

stint_stand_in(cudnn libcudnn.so.9)
stint_stand_in(cublaslt libcublasLt.so.${CUDAToolkit_VERSION_MAJOR})
if(STINT_MPI)
  stint_stand_in(nccl libnccl.so.2 MPI::MPI_C)
endif()

function(stint_emulated name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES STINT_EMULATED ON ENABLE_EXPORTS ON
                                           BUILD_RPATH "$ORIGIN/emulated;${stand_ins}")
  target_link_libraries(${name} PRIVATE stint_emulator)
  add_dependencies(${name} stint_stand_ins)
endfunction()

function(stint_emulated_test name)
  stint_emulated(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE stint_test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 600
                                          ENVIRONMENT STINT_TEST_DEVICE=cuda)
endfunction()

stint_emulated(stint-emulated ${cli_sources})
stint_emulated(with_parts-emulated ${parts_sources})
set_target_properties(stint-emulated with_parts-emulated
                      PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  stint_emulated_test(${name} ${source})
endforeach()

# It takes the place of the libraries' calls, and queues the rest without running it.
stint_emulated(count_step count_step.c)
target_link_options(count_step PRIVATE LINKER:--wrap=products_run,--wrap=emulator_is_device)
set_target_properties(count_step PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_test(NAME count_step COMMAND count_step)
set_tests_properties(count_step PROPERTIES LABELS unit PASS_REGULAR_EXPRESSION
                                           "GPT-2 124M.*[1-9][0-9]+ launches")

# This one has the real cuDNN, and a stand-in for the driver alone.
add_library(stand_in_driver SHARED driver/stand_in.c)
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                                 LIBRARY_OUTPUT_DIRECTORY driver)
add_executable(test_cudnn_attention driver/test_cudnn_attention.c)
target_link_libraries(test_cudnn_attention PRIVATE stint_test_support)
target_compile_definitions(test_cudnn_attention
                           PRIVATE STAND_IN_DRIVER="$<TARGET_FILE:stand_in_driver>")
set_target_properties(test_cudnn_attention PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                      ${PROJECT_BINARY_DIR}/tests)
add_dependencies(test_cudnn_attention stand_in_driver)
add_test(NAME test_cudnn_attention COMMAND test_cudnn_attention)
set_tests_properties(test_cudnn_attention PROPERTIES LABELS unit TIMEOUT 600)

if(NOT STINT_MPI)
  list(REMOVE_ITEM carried_tests test_nccl) # its stand-in needs MPI
endif()
foreach(name ${carried_tests})
  get_target_property(sources ${name} SOURCES)
  stint_emulated_test(${name}_emulated ${sources})
  install(TARGETS ${name}_emulated DESTINATION tests COMPONENT carried-emulated EXCLUDE_FROM_ALL)
endforeach()

# As tests/gpu/carry.sh would carry them. Installing takes away their path to the stand-ins.
install(TARGETS stint-emulated DESTINATION . COMPONENT carried-emulated EXCLUDE_FROM_ALL)
