/* stint predict */
#include "cli/inference.h"

#include "base/h5.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/sampling.h"
#include "cli/source_options.h"
#include "jobs/evaluate/inference.h"

struct arguments {
    struct inference_arguments shared;
    struct file_loader_request input;
    const char *output;
};

static int parse(const struct command *command, int argc, char **argv, struct arguments *arguments,
                 struct error *error)
{
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"features", required_argument, NULL, 'F'},
                                            SOURCE_OPTIONS,
                                            INFERENCE_OPTIONS,
                                            {0}};
    struct trained_request *request = &arguments->shared.request;

    for (int option; (option = command_option(command, argc, argv, ":o:", options, error)) != -1;) {
        if (option == '?' || inference_option(&arguments->shared, option, error) < 0 ||
            source_option(&arguments->input.options, option, error) < 0)
            return -1;
        if (option == 'o')
            arguments->output = optarg;
        if (option == 'F')
            request->feature_layer = optarg;
    }

    const int operands = request->sets.set ? 1 : 2;
    if (argc - optind < operands)
        return command_misuse(command, error, "name a run or a checkpoint, and an input or --set");
    if (argc - optind > operands && file_exists(argv[optind + operands]))
        return command_misuse(command, error, "name one input, such as a folder, or else --set");
    if (!arguments->output)
        return command_misuse(command, error, "name the file to write, with -o");

    request->source.path = argv[optind];
    arguments->input.path = request->sets.set ? NULL : argv[optind + 1];
    request->overrides = argv + optind + operands;
    request->override_count = argc - optind - operands;
    return 0;
}

static int predict_on(const struct cluster *cluster, void *context)
{
    const struct arguments *arguments = context;
    struct prediction_result result;
    struct error error;

    if (inference_predict(&arguments->shared.request, &arguments->input, arguments->output, &result,
                          cluster, &error) < 0)
        return cluster->rank == 0 ? command_fail(&error) : (int)error.status;

    const struct prediction_counts *counts = &result.counts;
    if (counts->skipped > 0)
        log_warning("skipped %s file%s in all", text_count(counts->skipped).text,
                    text_plural(counts->skipped));
    if (counts->not_finite > 0)
        log_warning("no prediction for %s sample%s in all", text_count(counts->not_finite).text,
                    text_plural(counts->not_finite));
    log_note("wrote %s: %s sample%s, by %s", arguments->output, text_count(counts->written).text,
             text_plural(counts->written), inference_origin(&result.origin).text);
    return STINT_OK;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct arguments arguments = {.shared = inference_begin()};
    struct error error;

    if (sampling_is_asked_for(argc, argv))
        return sampling_command(command, argc, argv);

    /* HDF5's own clean-up would crash on a file that a full disk has kept it from closing. */
    H5dont_atexit();

    const int status = parse(command, argc, argv, &arguments, &error) < 0
                           ? command_fail_once(&arguments.shared.ranks.launch, &error)
                           : ranks_run(&arguments.shared.ranks, predict_on, &arguments);

    source_options_clear(&arguments.input.options);
    return status;
}

const struct command predict_command = {
    .name = "predict",
    .usage = "RUN ((INPUT | --set NAME) -o FILE | --prompt TEXT) [key=value ...] [--best | --last] "
             "[--features LAYER] [--task NAME] "
             "[--ranks N]",
    .summary = "Write a trained model's prediction for each sample.",
    .details =
        "RUN is a run's folder, or one checkpoint. INPUT is shards or other HDF5 files, a\n"
        "picture or a folder of them, a table, or a NumPy or IDX file. For masks and fields it\n"
        "may also be TIFF or NIfTI.\n\n"
        "  -o, --output     the FILE, .csv or .h5; earlier predictions there are replaced. Masks "
        "and\n"
        "                   fields go into an .h5 FILE, or a folder/ with a file for each input\n"
        "  --features LAYER also write that layer's output; pre_logits is the last layer's input\n"
        "  key=value        such as run.device=cpu, or data.test.input=/images for "
        "HDF5\n" INFERENCE_HELP "  --name COLUMN    the column of a table that names its samples\n"
        "  --target COLUMN  the true labels, if they are not in the column that training had\n"
        "  --input, --drop, --dates, --header, --decimal, --channels    as for stint "
        "pack\n\n" SAMPLING_HELP,
    .run = run,
};
