#include "support/unit.h"

#include "base/secret.h"

#include <stdio.h>

TEST(secrets_are_hidden_and_the_rest_stays)
{
    static const struct {
        const char *text;
        const char *hidden; /* NULL if it stays */
    } cases[] = {
        {"uri=https://ada:pw@host:5000/a", "uri=https://host:5000/a"},
        {"'http://ada:p/w@d@host' http://token@b", "'http://host' http://b"},
        {"http://host/a\nmail ada@host", NULL},
        {"https://host/@ada", NULL},
        {"export MLFLOW_TRACKING_TOKEN=abcd; srun", "export MLFLOW_TRACKING_TOKEN=***; srun"},
        {"DB_PASSWORD='a b;c' srun\n", "DB_PASSWORD=*** srun\n"},
        {"API_KEY=\"a\\\" b\"\nsrun", "API_KEY=***\nsrun"},
        {"TOKEN=$(echo a b) srun", "TOKEN=*** srun"},
        {"TOKEN='never closed\nsrun", "TOKEN=***\nsrun"},
        {": ${A_SECRET:=abcd} b", ": ${A_SECRET:=*** b"},
        {"login --password abcd --user=ada", "login --password *** --user=ada"},
        {"PGPASSWORD=abcd hfToken=abcd KEY2=abcd", "PGPASSWORD=*** hfToken=*** KEY2=***"},
        {"monkey=abcd bypass=abcd", NULL},
        {"pass=ab", "pass=**"},
        {"TOKENS=9 checkpoint.keep=2 # the key is true", NULL},
        {"setenv X swordfish; PW=hunter2", "setenv X ***; PW=***"},
    };

    clearenv();
    setenv("MLFLOW_TRACKING_PASSWORD", "swordfish", true);
    setenv("MLFLOW_TRACKING_URI", "http://ada:hunter2@host", true);
    setenv("USE_TOKEN", "true", true);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[128];

        snprintf(text, sizeof text, "%s", cases[i].text);
        secret_hide(text);
        assert_string_equal(text, cases[i].hidden ? cases[i].hidden : cases[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(secrets_are_hidden_and_the_rest_stays)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
