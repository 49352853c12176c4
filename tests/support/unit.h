/* What every unit test includes: cmocka, assertions about errors, and a folder to write in. */
#ifndef STINT_TESTS_UNIT_H
#define STINT_TESTS_UNIT_H

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Tells the compiler and the analyser what cmocka's own assertions do not: that a failure ends the
 * test. */
#define require(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg(__VA_ARGS__);                                                                 \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* `succeeded` is an expression that fills `error` when it is false. */
#define assert_succeeds(succeeded, error) require(succeeded, "%s", (error).message)

#define assert_contains(text, part) require(strstr(text, part), "'%s' lacks '%s'", text, part)

/* A path in a folder that is this program's own, and is removed when it ends. */
struct path scratch_path(const char *name);

/* Writes a file there, with any folders in its name. */
struct path scratch_file(const char *name, const char *text);

#endif
