#include "base/callback.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local struct error latest;
static _Thread_local bool spoiled;

const char *stint_error(void)
{
    return latest.message;
}

enum stint_status stint_fail(enum stint_status status, const char *format, ...)
{
    struct error error = {.status = status}; /* since an argument may be stint_error() */
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);

    if (!spoiled)
        latest = error;
    return status;
}

enum stint_status callback_status(int result, const struct error *error)
{
    return result < 0 ? stint_fail(error->status, "%s", error->message) : STINT_OK;
}

enum stint_status callback_spoil(int result, const struct error *error)
{
    const enum stint_status status = callback_status(result, error);

    spoiled |= result < 0;
    return status;
}

locale_t callback_use_plain_locale(void)
{
    static _Thread_local locale_t plain;

    if (!plain)
        plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return uselocale(plain);
}

void callback_begin(void)
{
    latest.message[0] = '\0';
    spoiled = false;
}

int callback_end(enum stint_status status, struct error *error)
{
    if (spoiled)
        status = latest.status;
    spoiled = false;
    if (status == STINT_OK)
        return 0;

    /* The other statuses would promise a checkpoint. */
    const bool is_failure = status == STINT_BAD_INPUT || status == STINT_DIVERGED;
    error_describe(error, is_failure ? status : STINT_FAILED, "%s", latest.message);
    if (!latest.message[0])
        error_append(error, "it returned %d, and gave no reason through stint_fail()", (int)status);
    return -1;
}
