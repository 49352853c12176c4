# Turns the report's style sheet and script into arrays of C, so that the program needs no files.

set(page ${PROJECT_SOURCE_DIR}/src/track/report/page)
set(scripts base.js chart.js curves.js stints.js predictions.js page.js)
list(TRANSFORM scripts PREPEND ${page}/)

stint_embed(style ${page}/style.css)
stint_embed(script ${scripts})
file(CONFIGURE OUTPUT report_page.c @ONLY
     CONTENT "const char report_style[] = @style@;\nconst char report_script[] = @script@;\n")
target_sources(stint_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/report_page.c)
