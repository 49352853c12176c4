/* Notes and warnings for the user. The library only raises them; the program says where they go. */
#ifndef STINT_BASE_LOG_H
#define STINT_BASE_LOG_H

#include "base/error.h"

/* Receives one line, without a newline, from any thread. */
typedef void log_sink(const char *line);

/* Until this is called, and after it is called with NULL, lines are dropped. */
void log_set_sink(log_sink *sink);

/* Prints a line on standard error. */
void log_print(const char *line);

/* The sink that does as stint_set_log() has said: by default, it prints. */
void log_deliver(const char *line);

/* Whether that is to a terminal, where a progress bar may go too. */
bool log_is_on_terminal(void);

/* Only rank 0 has a sink, so a line that every rank raises is shown once. */
void log_note(const char *format, ...) PRINTF_LIKE(1, 2);
#define log_warning(...) log_note("warning: " __VA_ARGS__)

#endif
