/* stint bench */
#include "cli/command.h"

#include "api/bench_data.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    USUAL_SECONDS = 3,
    MOST_SECONDS = 86400
};

static int parse(const struct command *command, int argc, char **argv, struct request *request,
                 double *seconds, struct error *error)
{
    static const struct option options[] = {{"seconds", required_argument, NULL, 's'}, {0}};

    for (int option; (option = command_option(command, argc, argv, ":", options, error)) != -1;) {
        char *end;

        if (option == '?')
            return -1;
        *seconds = strtod(optarg, &end);
        if (end == optarg || *end || !(*seconds >= 0 && *seconds <= MOST_SECONDS))
            return error_input(error, "--seconds takes a number up to %d, not '%s'", MOST_SECONDS,
                               optarg);
    }

    if (optind == argc || strcmp(argv[optind], "data") != 0)
        return command_misuse(command, error, "say what to measure: data");
    return command_request(command, argc - optind - 1, argv + optind + 1, request, error);
}

static void print_bench(const struct data_bench *bench, int ranks)
{
    printf("set         %s samples, opened in %.3f s\n", text_count(bench->set_samples).text,
           bench->opening_seconds);
    printf("first batch %.3f s\n", bench->first_batch_seconds);
    printf("loader      %.0f samples/s, %s/s to %s on %d rank%s\n", bench->samples_per_second,
           text_bytes(bench->bytes_per_second).text, bench->device, ranks, text_plural(ranks));
    printf("per core    %.0f samples/s\n", 1 / bench->cpu_seconds_per_sample);
}

static int run(const struct command *command, int argc, char **argv)
{
    const struct launch launch = launch_detect();
    double seconds = USUAL_SECONDS;
    struct data_bench bench;
    struct request request;
    struct cluster cluster;
    struct error error;

    if (parse(command, argc, argv, &request, &seconds, &error) < 0 ||
        launch_check(&launch, true, &error) < 0 || cluster_join(&cluster, &launch, &error) < 0)
        return command_fail_once(&launch, &error);

    const int result = bench_data(&bench, &request, seconds, &cluster, &error);
    if (cluster.rank == 0 && result < 0)
        command_fail(&error);
    else if (cluster.rank == 0)
        print_bench(&bench, cluster.size);

    cluster_leave(&cluster);
    return result < 0 ? (int)error.status : STINT_OK;
}

const struct command bench_command = {
    .name = "bench",
    .usage = "data CONFIG [key=value ...] [--seconds S]",
    .summary = "measure how fast the loader alone brings samples to the device",
    .details = "  --seconds S   how long to load for; 3 by default\n\n"
               "Under srun or mpirun, each rank loads its part of every batch.\n",
    .run = run,
};
