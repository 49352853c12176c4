#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static log_sink *_Atomic current_sink;

static struct {
    bool chosen;
    void (*write)(const char *line, void *context);
    void *context;
} destination;

void stint_set_log(void (*write)(const char *line, void *context), void *context)
{
    destination.chosen = true;
    destination.write = write;
    destination.context = context;
}

void log_print(const char *line)
{
    /* On a terminal, a progress bar may be standing on this line. */
    fprintf(stderr, "%sstint: %s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "", line);
}

void log_deliver(const char *line)
{
    if (!destination.chosen)
        log_print(line);
    else if (destination.write)
        destination.write(line, destination.context);
}

bool log_is_on_terminal(void)
{
    return !destination.chosen && isatty(STDERR_FILENO);
}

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
