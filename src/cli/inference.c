#include "cli/inference.h"

#include <inttypes.h>

struct inference_arguments inference_begin(void)
{
    return (struct inference_arguments){.request.source.prefers_best = true,
                                        .ranks = ranks_begin()};
}

int inference_option(struct inference_arguments *arguments, int option, struct error *error)
{
    struct extract_options *source = &arguments->request.source;

    if (option == 'S' && !optarg[0])
        return error_input(error, "--set takes a set's name, such as val");
    if ((option == 'B' || option == 'L') && !source->prefers_best &&
        source->best != (option == 'B'))
        return error_input(error, "--best and --last exclude each other; give one");

    if (option == 'B' || option == 'L') {
        source->best = option == 'B';
        source->prefers_best = false;
    } else if (option == 'N') {
        source->weights = EXTRACT_TRAINED;
    } else if (option == 'T') {
        source->task = optarg;
    } else if (option == 'S') {
        arguments->request.sets.set = optarg;
    }
    return option == 'R' ? ranks_parse(&arguments->ranks, optarg, error) : 0;
}

struct path inference_origin(const struct extracted *origin)
{
    struct error ignored;
    struct path text;

    path_format(&text, &ignored, "the %s at step %" PRId64 ", from %s",
                origin->is_average ? "moving average" : "weights", origin->step,
                origin->checkpoint.text);
    return text;
}
