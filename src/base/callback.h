/* Calls across stint.h, either way. A failure crosses as a status, and a text that each thread
 * keeps. */
#ifndef STINT_BASE_CALLBACK_H
#define STINT_BASE_CALLBACK_H

#include "base/error.h"

#include <locale.h>

/* For a public function to return: STINT_OK, or if `result` is below 0, the error. */
enum stint_status callback_status(int result, const struct error *error);

/* The same, and it fails the user's function that is running, whatever that returns. */
enum stint_status callback_spoil(int result, const struct error *error);

/* For a public function that reads or writes numbers as text: gives this thread a decimal point,
 * whatever the program's locale. Returns what to pass to uselocale() afterwards. */
locale_t callback_use_plain_locale(void);

/* Calls a function of the user's, and gives 0, or -1 with what it said. */
#define CALLBACK(call, error) (callback_begin(), callback_end(call, error))

void callback_begin(void);
int callback_end(enum stint_status status, struct error *error);

#endif
