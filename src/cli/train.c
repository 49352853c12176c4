/* stint train */
#include "cli/command.h"

#include "api/train.h"
#include "backend/backend.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/signals.h"
#include "cluster/spawn.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    RANKS_NOT_GIVEN = 0,
    RANKS_AUTO = -1,
    MOST_LOCAL_RANKS = 4096
};

struct arguments {
    struct request request;
    struct train_options options;
    int64_t ranks;
};

static int parse(const struct command *command, int argc, char **argv, struct arguments *arguments,
                 struct error *error)
{
    static const struct option options[] = {
        {"stop-after", required_argument, NULL, 's'},
        {"ranks", required_argument, NULL, 'r'},
        {"from", required_argument, NULL, 'f'},
        {0},
    };

    for (int option; (option = command_option(command, argc, argv, ":", options, error)) != -1;) {
        if (option == '?')
            return -1;
        if (option == 'f')
            arguments->options.parent = optarg;
        if (option == 's' && (!text_to_integer(optarg, &arguments->options.stop_after) ||
                              arguments->options.stop_after < 0))
            return error_input(error, "--stop-after takes a number of steps, not '%s'", optarg);

        if (option == 'r' && strcmp(optarg, "auto") == 0)
            arguments->ranks = RANKS_AUTO;
        else if (option == 'r' && (!text_to_integer(optarg, &arguments->ranks) ||
                                   arguments->ranks < 1 || arguments->ranks > MOST_LOCAL_RANKS))
            return error_input(error, "--ranks takes auto or a number from 1 to %d, not '%s'",
                               MOST_LOCAL_RANKS, optarg);
    }
    return command_request(command, argc - optind, argv + optind, &arguments->request, error);
}

static void print_result(const struct train_outcome *outcome)
{
    const struct checkpoint_header *position = &outcome->position;

    printf("finished %" PRId64 " steps in %s; digest %s", position->step, outcome->folder.text,
           position->digest);
    if (position->best_step > 0)
        printf("; best val %s %.4f at step %" PRId64, position->best_metric, position->best_score,
               position->best_step);
    putchar('\n');
    fflush(stdout);
}

static int train_on(const struct launch *launch, const struct arguments *arguments)
{
    struct cluster cluster;
    struct error error;

    if (launch_check(launch, arguments->ranks != RANKS_NOT_GIVEN, &error) < 0 ||
        cluster_join(&cluster, launch, &error) < 0)
        return command_fail_once(launch, &error);

    signals_catch();
    const struct train_outcome outcome =
        train_stint(&arguments->request, &arguments->options, &cluster, &error);

    if (outcome.failed && cluster.rank == 0)
        command_fail(&error);
    if (outcome.status == STINT_OK && cluster.rank == 0)
        print_result(&outcome);
    cluster_leave(&cluster);
    return outcome.status;
}

static int run(const struct command *command, int argc, char **argv)
{
    const struct launch launch = launch_detect();
    struct arguments arguments = {.options.stop_after = -1};
    struct error error;

    signals_catch();
    if (launch.rank != 0)
        log_set_sink(NULL);
    if (parse(command, argc, argv, &arguments, &error) < 0)
        return command_fail_once(&launch, &error);

    if (launch.launcher != LAUNCHER_NONE && arguments.ranks > 0 && arguments.ranks != launch.size) {
        error_describe(&error, STINT_BAD_INPUT,
                       "--ranks is %" PRId64 ", but %s has started %d; use one or the other",
                       arguments.ranks, launch_name(launch.launcher), launch.size);
        return command_fail_once(&launch, &error);
    }
    if (launch.launcher == LAUNCHER_NONE && arguments.ranks == RANKS_AUTO)
        arguments.ranks = MAX_OF(backend_gpu_count(), 1);
    if (launch.launcher != LAUNCHER_NONE || arguments.ranks <= 1)
        return train_on(&launch, &arguments);

    const int status = spawn_ranks((int)arguments.ranks, argc, argv, &error);
    return status < 0 ? command_fail(&error) : status;
}

const struct command train_command = {
    .name = "train",
    .usage = "CONFIG [key=value ...] [--stop-after N] [--ranks N] [--from CHECKPOINT]",
    .summary = "Start a run, or continue it: one command does both.",
    .details = "  key=value       overrides a key of the config; 'stint help config' lists them\n"
               "  group=name      swaps in <the config's folder>/<group>/<name>.yaml\n"
               "  --stop-after N  ends this stint after N steps, as a preemption would\n"
               "  --ranks N       starts N ranks on this machine; auto is one for each GPU\n"
               "  --from FILE     branches a new run off that checkpoint's whole state\n"
               "\n"
               "USR1, USR2, TERM and Ctrl-C end the stint with a checkpoint.\n"
               "Exit status: 0 finished, 75 stopped and wants another stint, 130 Ctrl-C,\n"
               "2 wrong command, config or data, 3 diverged, 1 any other failure.\n",
    .run = run,
};
