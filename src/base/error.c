#include "base/error.h"

#include "base/secret.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_describe(struct error *error, enum stint_status status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;

    /* It may quote an argument. */
    secret_strip_uris(error->message);
}

void error_prepend(struct error *error, const char *format, ...)
{
    const struct error before = *error;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error_append(error, "%s", before.message);
    secret_strip_uris(error->message);
}

void error_append(struct error *error, const char *format, ...)
{
    const size_t used = strlen(error->message);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
    va_end(arguments);
}
