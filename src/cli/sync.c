/* stint sync */
#include "cli/command.h"

#include "base/file.h"
#include "base/memory.h"
#include "jobs/status/sync.h"

#include <stdlib.h>
#include <string.h>

/* The folders of a sweep may have an equals sign in their names. */
static bool is_override(const char *argument)
{
    return strchr(argument, '=') && !file_is_folder(argument);
}

static int run(const struct command *command, int argc, char **argv)
{
    static const struct option options[] = {{0}};
    struct error error;
    int status = STINT_OK;
    int count = 0;

    if (command_option(command, argc, argv, ":", options, &error) != -1)
        return command_fail(&error);

    char **overrides = memory_allocate((size_t)argc, sizeof *overrides, &error);
    if (!overrides)
        return command_fail(&error);
    for (int i = optind; i < argc; i++) {
        if (is_override(argv[i]))
            overrides[count++] = argv[i];
    }

    if (count == argc - optind) {
        command_misuse(command, &error, "name at least one run's folder");
        status = command_fail(&error);
    }
    for (int i = optind; i < argc; i++) {
        if (!is_override(argv[i]) && sync_run(argv[i], count, overrides, &error) < 0) {
            const int failure = command_fail(&error);

            status = MAX_OF(status, failure);
        }
    }
    free(overrides);
    return status;
}

const struct command sync_command = {
    .name = "sync",
    .usage = "RUN ... [key=value ...]",
    .summary = "Send MLflow and the other trackers whatever they lack of some runs.",
    .details = "It adds nothing twice, so it may be run again at any time, even beside a stint.\n"
               "MLflow's server is the one in mlflow.uri, else in MLFLOW_TRACKING_URI, else the\n"
               "one that the run was last sent to. These keys may differ from the run's:\n\n"
               "  track.tensorboard, track.mlflow, track.polyaxon, track.every_steps,\n"
               "  mlflow.uri, mlflow.experiment, mlflow.run_name, mlflow.timeout_seconds\n",
    .run = run,
};
