#include "cli/inference.h"

#include <inttypes.h>

struct inference_arguments inference_begin(void)
{
    return (struct inference_arguments){.ranks = ranks_begin()};
}

int inference_choose(struct extract_options *source, enum extract_choice choice,
                     struct error *error)
{
    if (source->choice != EXTRACT_RESULT && source->choice != choice)
        return error_input(error, "--best and --last exclude each other; give one");

    source->choice = choice;
    return 0;
}

int inference_option(struct inference_arguments *arguments, int option, struct error *error)
{
    struct extract_options *source = &arguments->request.source;

    if (option == 'S' && !optarg[0])
        return error_input(error, "--set takes a set's name, such as val");
    if (option == 'B' || option == 'L')
        return inference_choose(source, option == 'B' ? EXTRACT_BEST : EXTRACT_LAST, error);

    if (option == 'N') {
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
