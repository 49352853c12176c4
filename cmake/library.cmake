# libstint, and what `cmake --install` installs. The library has the program's objects, but links
# their dependencies as shared libraries: a system's archives seldom suit one, and a user's program
# may use the same dependencies itself. So a user links with -lstint and nothing else.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# It rises only if a program that was built against an earlier release would break.
set(stint_abi 1)

get_target_property(dependencies stint_core LINK_LIBRARIES)
list(REMOVE_ITEM dependencies stint_dependencies stint_onednn)
foreach(group stint_dependencies stint_onednn)
  if(NOT TARGET ${group})
    continue()
  endif()
  get_target_property(members ${group} INTERFACE_LINK_LIBRARIES)
  foreach(member ${members})
    string(REGEX REPLACE "\\.a$" ".so" shared ${member})
    if(EXISTS ${shared})
      set(member ${shared})
    endif()
    list(APPEND dependencies ${member})
  endforeach()
endforeach()
if(STINT_CUDA)
  list(APPEND dependencies stint_device)
endif()

set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
add_library(stint_shared SHARED $<TARGET_OBJECTS:stint_core>)
target_link_libraries(stint_shared PRIVATE ${dependencies})
target_link_options(stint_shared PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
if(NOT STINT_SANITIZE)
  target_link_options(stint_shared PRIVATE LINKER:--no-undefined)
endif()

# Its threads and its handler at exit must outlive a dlclose().
target_link_options(stint_shared PRIVATE LINKER:-z,nodelete)

# stint.h alone, without the headers that lie beside it.
configure_file(src/stint.h include/stint.h COPYONLY)
target_include_directories(stint_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
                                                  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(
  stint_shared PROPERTIES OUTPUT_NAME stint EXPORT_NAME stint SOVERSION ${stint_abi}
                          VERSION ${stint_abi}.${PROJECT_VERSION} LINK_DEPENDS ${exports})
add_library(stint::stint ALIAS stint_shared)

# Dependencies outside the system's folders, such as a site's MPI, are found where they were linked.
set_target_properties(stint stint_shared PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
                                                    BUILD_WITH_INSTALL_RPATH ON)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/stint)
install(TARGETS stint)
install(TARGETS stint_shared EXPORT stint)
install(FILES src/stint.h TYPE INCLUDE)
install(EXPORT stint NAMESPACE stint:: FILE stint-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(stint-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/stint-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/stint.pc.in stint.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/stint.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
