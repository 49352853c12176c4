# Turns the report's style sheet and script into arrays of C, so that the program needs no files.

# Appends to the variable `source` a text of that name, made of the files in the order given.
function(stint_embed name)
  set(digits "")
  foreach(file ${ARGN})
    set(path ${PROJECT_SOURCE_DIR}/src/track/report/page/${file})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} more HEX)
    string(APPEND digits ${more})
  endforeach()
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes ${digits})
  set(source "${source}const char ${name}[] = {${bytes}0};\n" PARENT_SCOPE)
endfunction()

set(source "")
stint_embed(report_style style.css)
stint_embed(report_script base.js chart.js curves.js stints.js predictions.js page.js)
file(CONFIGURE OUTPUT report_page.c CONTENT "@source@" @ONLY)
target_sources(stint_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/report_page.c)
