# The CPU back end's sources. Those in isa/ are compiled once for each instruction set, through a
# file that includes them; src/backend/cpu/isa.h chooses among the forms at run time.

set(cpu ${PROJECT_SOURCE_DIR}/src/backend/cpu)
file(GLOB cpu_sources CONFIGURE_DEPENDS ${cpu}/*.c ${cpu}/*/*.c)
file(GLOB isa_sources CONFIGURE_DEPENDS ${cpu}/isa/*.c)
target_sources(stint_core PRIVATE ${cpu_sources})

# These are bound by arithmetic, and their loops' tails follow from the model alone.
set(contracted attention.c causal_attention.c cross_entropy.c depthwise.c gate.c matmul.c
               isa/winograd_transform.c)
list(TRANSFORM contracted PREPEND ${cpu}/)
set_source_files_properties(${contracted} PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

set_source_files_properties(${isa_sources} PROPERTIES COMPILE_DEFINITIONS "ISA=plain;VECTOR_WIDTH=4")

function(stint_add_isa isa width architecture)
  foreach(source ${isa_sources})
    get_filename_component(name ${source} NAME)
    get_source_file_property(options ${source} COMPILE_OPTIONS)
    if(NOT options)
      set(options "")
    endif()

    set(form ${PROJECT_BINARY_DIR}/isa/${isa}/${name})
    file(CONFIGURE OUTPUT ${form} CONTENT "#include \"backend/cpu/isa/${name}\" /* NOLINT */\n")
    set_source_files_properties(
      ${form} PROPERTIES COMPILE_DEFINITIONS "ISA=${isa};VECTOR_WIDTH=${width}"
                         COMPILE_OPTIONS "-march=${architecture};${options}")
    target_sources(stint_core PRIVATE ${form})
  endforeach()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  stint_add_isa(avx2 8 x86-64-v3)
  stint_add_isa(avx512 16 x86-64-v4)
endif()
