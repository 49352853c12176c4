/* Notes and warnings for the user. The library only raises them; the program says where they go. */
#ifndef STINT_BASE_LOG_H
#define STINT_BASE_LOG_H

#include "base/error.h"

/* Receives one line, without a newline, from any thread. */
typedef void log_sink(const char *line);

/* Until this is called, and after it is called with NULL, lines are dropped. */
void log_set_sink(log_sink *sink);

/* Only rank 0 has a sink, so a line that every rank raises is shown once. */
void log_note(const char *format, ...) PRINTF_LIKE(1, 2);
#define log_warning(...) log_note("warning: " __VA_ARGS__)

#endif
