/* stint train */
#include "cli/ranks.h"

#include "base/log.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct arguments {
    struct request request;
    int64_t stop_after;
    const char *parent;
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
            arguments->parent = optarg;
        if (option == 's' &&
            (!text_to_integer(optarg, &arguments->stop_after) || arguments->stop_after < 0))
            return error_input(error, "--stop-after takes a number of steps, not '%s'", optarg);
        if (option == 'r' && ranks_parse(&arguments->ranks, optarg, error) < 0)
            return -1;
    }
    return command_request(command, argc - optind, argv + optind, &arguments->request, error);
}

static void print_result(const struct stint_run *run)
{
    double score;
    int64_t step;
    const char *metric = stint_run_best(run, &score, &step);

    printf("finished %" PRId64 " step%s in %s; digest %s", stint_run_step(run),
           text_plural(stint_run_step(run)), stint_run_folder(run), stint_run_digest(run));
    if (metric)
        printf("; best %s%s %.4f at step %" PRId64, strchr(metric, '/') ? "" : "val ", metric,
               score, step);
    putchar('\n');
    fflush(stdout);
}

/* A run remembers a request that failed, and then refuses to train. */
static enum stint_status train(struct stint_run *run, const struct arguments *arguments)
{
    for (int i = 0; i < arguments->request.override_count; i++)
        stint_run_override(run, arguments->request.overrides[i]);
    if (arguments->parent)
        stint_run_branch(run, arguments->parent);
    stint_run_stop_after(run, arguments->stop_after);
    return stint_run_train(run);
}

static int train_on(const struct cluster *cluster, void *context)
{
    const struct arguments *arguments = context;
    struct stint_run *run = stint_run_create(arguments->request.config_path);
    const enum stint_status status = run ? train(run, arguments) : STINT_FAILED;

    if (cluster->rank == 0 && status == STINT_OK)
        print_result(run);
    else if (cluster->rank == 0 && stint_error()[0])
        log_print(stint_error());
    stint_run_destroy(run);
    return status;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct arguments arguments = {.stop_after = -1, .ranks = ranks_begin()};
    struct error error;

    if (parse(command, argc, argv, &arguments, &error) < 0)
        return command_fail_once(&arguments.ranks.launch, &error);
    return ranks_run(&arguments.ranks, train_on, &arguments);
}

const struct command train_command = {
    .name = "train",
    .usage = "CONFIG [key=value ...] [--stop-after N] [--ranks N] [--from RUN]",
    .summary = "Start a run, or continue it: one command does both.",
    .details = "  key=value       overrides a key of the config; 'stint help config' lists them\n"
               "  group=name      swaps in <the config's folder>/<group>/<name>.yaml\n"
               "  --stop-after N  ends this stint after N steps, as a preemption would\n"
               "  --ranks N       " RANKS_HELP
               "  --from RUN      branches a new run off the whole state of that run's newest\n"
               "                  checkpoint, or of a checkpoint that you name\n"
               "\n"
               "USR1, USR2, TERM and Ctrl-C end the stint with a checkpoint.\n"
               "Exit status: 0 finished, 75 stopped and wants another stint, 130 Ctrl-C,\n"
               "2 wrong command, config or data, 3 diverged, 4 stopped by 'stint stop',\n"
               "5 differs from compare.reference, 1 any other failure.\n",
    .run = run,
};
