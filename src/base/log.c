#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

static log_sink *_Atomic current_sink;

void log_set_sink(log_sink *sink)
{
    current_sink = sink;
}

void log_note(const char *format, ...)
{
    log_sink *sink = current_sink;
    char line[4096];
    va_list arguments;

    if (!sink)
        return;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    sink(line);
}
