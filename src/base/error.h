/* Failures as values. A function that can fail returns -1 or NULL and fills the caller's error. */
#ifndef STINT_BASE_ERROR_H
#define STINT_BASE_ERROR_H

#include "stint.h"

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

struct error {
    enum stint_status status;
    char message[4096]; /* what, where and what to do next; no "stint: ", no final newline */
};

void error_describe(struct error *error, enum stint_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Adds text before or after the message, such as the file that it is about, or advice. */
void error_prepend(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_append(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* These fill the error and yield -1, for `return error_input(error, "...")`. */
#define error_set(error, status, ...) (error_describe(error, status, __VA_ARGS__), -1)
#define error_input(error, ...) error_set(error, STINT_BAD_INPUT, __VA_ARGS__)
#define error_failure(error, ...) error_set(error, STINT_FAILED, __VA_ARGS__)

#endif
