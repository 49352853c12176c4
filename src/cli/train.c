/* stint train */
#include "cli/ranks.h"

#include "api/train.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

struct arguments {
    struct request request;
    struct train_options options;
    struct ranks ranks;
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
        if (option == 'r' && ranks_parse(&arguments->ranks, optarg, error) < 0)
            return -1;
    }
    return command_request(command, argc - optind, argv + optind, &arguments->request, error);
}

static void print_result(const struct train_outcome *outcome)
{
    const struct checkpoint_header *position = &outcome->position;

    printf("finished %" PRId64 " steps in %s; digest %s", position->step, outcome->folder.text,
           position->digest);
    if (best_exists(&position->best))
        printf("; best val %s %.4f at step %" PRId64, position->best.metric, position->best.score,
               position->best.step);
    putchar('\n');
    fflush(stdout);
}

static int train_on(const struct cluster *cluster, void *context)
{
    const struct arguments *arguments = context;
    struct error error;
    const struct train_outcome outcome =
        train_stint(&arguments->request, &arguments->options, cluster, &error);

    if (outcome.failed && cluster->rank == 0)
        command_fail(&error);
    if (outcome.status == STINT_OK && cluster->rank == 0)
        print_result(&outcome);
    return outcome.status;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct arguments arguments = {.options.stop_after = -1, .ranks = ranks_begin()};
    struct error error;

    if (parse(command, argc, argv, &arguments, &error) < 0)
        return command_fail_once(&arguments.ranks.launch, &error);
    return ranks_run(&arguments.ranks, train_on, &arguments);
}

const struct command train_command = {
    .name = "train",
    .usage = "CONFIG [key=value ...] [--stop-after N] [--ranks N] [--from CHECKPOINT]",
    .summary = "Start a run, or continue it: one command does both.",
    .details = "  key=value       overrides a key of the config; 'stint help config' lists them\n"
               "  group=name      swaps in <the config's folder>/<group>/<name>.yaml\n"
               "  --stop-after N  ends this stint after N steps, as a preemption would\n"
               "  --ranks N       " RANKS_HELP
               "  --from FILE     branches a new run off that checkpoint's whole state\n"
               "\n"
               "USR1, USR2, TERM and Ctrl-C end the stint with a checkpoint.\n"
               "Exit status: 0 finished, 75 stopped and wants another stint, 130 Ctrl-C,\n"
               "2 wrong command, config or data, 3 diverged, 5 differs from compare.reference,\n"
               "1 any other failure.\n",
    .run = run,
};
