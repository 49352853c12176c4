/* stint export */
#include "cli/command.h"

#include "base/log.h"
#include "cli/inference.h"
#include "jobs/weights/export.h"

#include <stdlib.h>

static int parse(const struct command *command, int argc, char **argv,
                 struct extract_options *source, const char **output, double *shard_gb,
                 struct error *error)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},   {"best", no_argument, NULL, 'b'},
        {"task", required_argument, NULL, 't'},     {"ema", no_argument, NULL, 'e'},
        {"no-ema", no_argument, NULL, 'n'},         {"last", no_argument, NULL, 'l'},
        {"shard-gb", required_argument, NULL, 's'}, {0}};

    for (int option; (option = command_option(command, argc, argv, ":o:", options, error)) != -1;) {
        if (option == '?')
            return -1;
        if (option == 's') {
            char *end;

            *shard_gb = strtod(optarg, &end);
            if (*end || !(*shard_gb > 0))
                return command_misuse(command, error, "--shard-gb takes a number above 0");
            continue;
        }
        if (option == 'o')
            *output = optarg;
        else if (option == 't')
            source->task = optarg;
        else if (option == 'e' || option == 'n')
            source->weights = option == 'e' ? EXTRACT_AVERAGE : EXTRACT_TRAINED;
        else if (inference_choose(source, option == 'b' ? EXTRACT_BEST : EXTRACT_LAST, error) < 0)
            return -1;
    }

    if (argc - optind != 1)
        return command_misuse(command, error, "name one run's folder, or one checkpoint");
    if (!*output)
        return command_misuse(command, error, "name the file to write, with -o");
    source->path = argv[optind];
    return 0;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct extract_options source = {0};
    const char *output = NULL;
    double shard_gb = 0;
    struct extracted extracted;
    struct error error;

    if (parse(command, argc, argv, &source, &output, &shard_gb, &error) < 0 ||
        export_weights(&source, output, shard_gb * 1e9, &extracted, &error) < 0)
        return command_fail(&error);

    log_note("wrote %s: %s", output, inference_origin(&extracted).text);
    return STINT_OK;
}

const struct command export_command = {
    .name = "export",
    .usage = "RUN -o (FILE.safetensors | DIR/) [--best | --last] [--task NAME] [--ema | --no-ema]",
    .summary = "Write a run's weights as a safetensors file, for PyTorch.",
    .details =
        "RUN is a run's folder, or one checkpoint. The weights are those of stint predict.\n\n"
        "  -o, --output FILE  the file to write; an earlier export there is replaced\n"
        "  -o DIR/            for gpt and llama, a folder that transformers' from_pretrained "
        "loads\n"
        "  --shard-gb GB      the size of that folder's files of weights (default 5)\n"
        "  --best, --last     the run's best checkpoint (default, if it has one), or its newest\n"
        "  --task NAME        one task's model alone, by default at that task's best\n"
        "  --ema              the moving average (default, if the run has one)\n"
        "  --no-ema           the weights as the optimizer left them\n",
    .run = run,
};
