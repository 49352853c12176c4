#include "cli/sampling.h"

#include "base/text.h"
#include "cli/inference.h"
#include "jobs/evaluate/sampling.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    OWN_OPTIONS = 5,
    MAX_TOKENS = 100000000
};

static const struct option options[] = {
    {"prompt", required_argument, NULL, 'p'},
    {"tokens", required_argument, NULL, 'n'},
    {"temperature", required_argument, NULL, 't'},
    {"top-k", required_argument, NULL, 'k'},
    {"seed", required_argument, NULL, 's'},
    {"output", required_argument, NULL, 'o'},
    INFERENCE_OPTIONS,
    {0},
};

bool sampling_is_asked_for(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        for (int own = 0; text_starts_with(argv[i], "--") && own < OWN_OPTIONS; own++) {
            if (text_starts_with(argv[i] + 2, options[own].name))
                return true;
        }
    }
    return false;
}

static int parse_integer(const char *name, int64_t least, int64_t most, int64_t *value,
                         struct error *error)
{
    if (text_to_integer(optarg, value) && *value >= least && *value <= most)
        return 0;
    return error_input(error, "%s is '%s', but must be a whole number from %" PRId64 " to %" PRId64,
                       name, optarg, least, most);
}

static int take_option(int option, struct sampling_options *sampling, struct error *error)
{
    char *end;

    switch (option) {
    case 'p':
        sampling->prompt = optarg;
        return 0;
    case 'n':
        return parse_integer("--tokens", 1, MAX_TOKENS, &sampling->tokens, error);
    case 'k':
        return parse_integer("--top-k", 1, SET_MAX_CLASSES, &sampling->top_k, error);
    case 's':
        return parse_integer("--seed", 0, INT64_MAX, &sampling->seed, error);
    case 't':
        sampling->temperature = strtod(optarg, &end);
        if (end > optarg && !*end && sampling->temperature >= 0 && isfinite(sampling->temperature))
            return 0;
        return error_input(error, "--temperature is '%s', but must be a number from 0 up", optarg);
    case 'o':
    case 'S':
    case 'T':
    case 'R':
        return error_input(error, "a sample comes from one process and goes to standard output; "
                                  "leave out -o, --set, --task and --ranks");
    default:
        return option == '?' ? -1 : 0;
    }
}

static int parse(const struct command *command, int argc, char **argv,
                 struct inference_arguments *arguments, struct sampling_options *sampling,
                 struct error *error)
{
    struct trained_request *request = &arguments->request;

    for (int option; (option = command_option(command, argc, argv, ":o:", options, error)) != -1;) {
        if (take_option(option, sampling, error) < 0 ||
            inference_option(arguments, option, error) < 0)
            return -1;
    }
    if (!sampling->prompt)
        return command_misuse(command, error, "give the text to go on from, with --prompt");
    if (argc - optind < 1)
        return command_misuse(command, error, "name a run or a checkpoint");

    request->source.path = argv[optind];
    request->overrides = argv + optind + 1;
    request->override_count = argc - optind - 1;
    for (int i = 0; i < request->override_count; i++) {
        if (!text_starts_with(request->overrides[i], "run.") &&
            !text_starts_with(request->overrides[i], "train.precision="))
            return error_input(error,
                               "'%s' has no effect on a sample; leave it out, or put a prompt of "
                               "several words in quotes",
                               request->overrides[i]);
    }
    return 0;
}

int sampling_command(const struct command *command, int argc, char **argv)
{
    struct inference_arguments arguments = {0};
    struct sampling_options sampling = {.tokens = 200, .temperature = 1, .seed = 1};
    struct error error;

    if (parse(command, argc, argv, &arguments, &sampling, &error) < 0 ||
        sampling_run(&arguments.request, &sampling, stdout, &error) < 0)
        return command_fail(&error);
    return STINT_OK;
}
