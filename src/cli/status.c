/* stint status */
#include "cli/command.h"

#include "base/text.h"
#include "store/stints.h"

#include <stdio.h>
#include <time.h>

static const char *text_in(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : fallback;
}

static double number_in(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static void print_stint(const json_t *stint, size_t number)
{
    const time_t started = (time_t)number_in(stint, "started");
    char steps[64] = "none";
    char date[32];
    struct tm parts;

    if (number_in(stint, "last_step") >= number_in(stint, "first_step"))
        snprintf(steps, sizeof steps, "%.0f-%.0f", number_in(stint, "first_step"),
                 number_in(stint, "last_step"));
    strftime(date, sizeof date, "%F %R", localtime_r(&started, &parts));

    printf("%5zu  %-10s  %-16s  %-11s  %5.0f  %-15s  %s\n", number, text_in(stint, "job", "-"),
           date, text_duration(number_in(stint, "updated") - number_in(stint, "started")).text,
           number_in(stint, "ranks"), steps, text_in(stint, "ended", "(running)"));
}

static void print_status(const json_t *status)
{
    const json_t *best = json_object_get(status, "best");
    const json_t *stints = json_object_get(status, "stints");
    const double step = number_in(status, "step");
    const double steps = number_in(status, "steps");

    printf("state   %s\n", text_in(status, "state", ""));
    printf("step    %.0f of %.0f (%d%%)\n", step, steps, steps > 0 ? (int)(100 * step / steps) : 0);
    if (json_is_object(best))
        printf("best    val %s %.4f at step %.0f\n", text_in(best, "metric", ""),
               number_in(best, "score"), number_in(best, "step"));
    if (text_in(status, "parent", NULL))
        printf("parent  %s\n", text_in(status, "parent", ""));
    if (text_in(status, "digest", NULL))
        printf("digest  %s at step %.0f\n", text_in(status, "digest", ""),
               number_in(status, "checkpoint_step"));

    printf("\n%5s  %-10s  %-16s  %-11s  %5s  %-15s  %s\n", "stint", "job", "started", "took",
           "ranks", "steps", "ended");
    for (size_t i = 0; i < json_array_size(stints); i++)
        print_stint(json_array_get(stints, i), i + 1);
}

static int run(const struct command *command, int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'}, {0}};
    bool as_json = false;
    struct folder folder;
    struct error error;

    for (int option; (option = command_option(command, argc, argv, ":", options, &error)) != -1;) {
        if (option == '?')
            return command_fail(&error);
        as_json = true;
    }
    if (argc - optind != 1) {
        command_misuse(command, &error, "name one run's folder");
        return command_fail(&error);
    }

    json_t *status =
        folder_locate(&folder, argv[optind], &error) < 0 ? NULL : stints_status(&folder, &error);
    if (!status)
        return command_fail(&error);

    if (as_json) {
        json_dumpf(status, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        print_status(status);
    }
    json_decref(status);
    return STINT_OK;
}

const struct command status_command = {
    .name = "status",
    .usage = "RUN [--json]",
    .summary = "Show a run's state, progress and best score, and each stint and why it ended.",
    .details = "  --json  for scripts: state (running, stopped, finished or failed), step, steps,\n"
               "          checkpoint_step, digest, best and stints\n",
    .run = run,
};
