/* stint inspect: describes or verifies a data set or a checkpoint. */
#include "cli/command.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/dense/region.h"
#include "data/pack/labelling.h"
#include "data/tokens/unit.h"
#include "jobs/status/inspect.h"
#include "store/checkpoint/parts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_CLASSES_LISTED = 40
};

struct arguments {
    struct set_options set;
    double shape[3];
    bool verify;
    bool all;
};

static void print_inputs(const struct set_facts *facts)
{
    const struct sample_shape *form = &facts->shape;

    printf("input     %s: ", facts->input);
    if (facts->has_axes && facts->is_one_patch)
        printf("%s, %d channel%s\n",
               sides_text((int64_t[]){sample_depth(form), sample_height(form), sample_width(form)},
                          sample_spatial_rank(form), " x ")
                   .text,
               sample_channels(form), text_plural(sample_channels(form)));
    else if (facts->has_axes)
        printf("%d-D, large or of various sizes, %d channel%s\n", sample_spatial_rank(form),
               sample_channels(form), text_plural(sample_channels(form)));
    else if (facts->encoded && sample_height(form) == 0)
        printf("JPEG or PNG of various sizes, %s\n",
               sample_channels(form) == 1 ? "grey" : "colour");
    else if (!facts->encoded && sample_height(form) == 1 && sample_width(form) == 1)
        printf("%d %s\n", sample_channels(form),
               sample_element(form) == ELEMENT_U8 ? "uint8" : "float32");
    else
        printf("%d x %d x %d %s\n", sample_height(form), sample_width(form), sample_channels(form),
               facts->encoded                       ? "JPEG or PNG"
               : sample_element(form) == ELEMENT_U8 ? "uint8"
                                                    : "float32");
}

static void print_vocabulary(const struct set_facts *facts)
{
    printf("input     %s: ", facts->input);
    if (facts->shape.outputs == SET_MAX_CLASSES)
        puts("ids, too many to search for the largest");
    else
        printf("a vocabulary of %s %s\n", text_count(facts->shape.outputs).text,
               token_unit_names[facts->unit]);
}

static void print_class(const struct set_inspection *set, int index, const char *remark)
{
    const bool named = (size_t)index < set->class_names.count;

    printf("  %6d %13s %5.1f%%%s%s%s\n", index, text_count(set->counts[index]).text,
           100.0 * (double)set->counts[index] / (double)set->counted, named ? "  " : "",
           named ? set->class_names.items[index] : "", remark);
}

static void print_balance(const struct set_inspection *set, bool all)
{
    const int classes = set->facts.shape.outputs;
    int rarest = 0;
    int commonest = 0;
    int absent = 0;

    printf("\n  %6s %13s %6s\n", "class", sample_is_dense(&set->facts.shape) ? "places" : "samples",
           "share");
    for (int index = 0; index < classes; index++) {
        if (all || classes <= MAX_CLASSES_LISTED)
            print_class(set, index, "");
        rarest = set->counts[index] < set->counts[rarest] ? index : rarest;
        commonest = set->counts[index] > set->counts[commonest] ? index : commonest;
        absent += set->counts[index] == 0;
    }

    if (!all && classes > MAX_CLASSES_LISTED) {
        print_class(set, commonest, "  (the commonest)");
        print_class(set, rarest, "  (the rarest)");
        printf("  %s without samples; --all lists every class\n", text_count(absent).text);
    }
}

static void print_set(const struct set_inspection *set, const struct arguments *arguments)
{
    const struct set_facts *facts = &set->facts;
    const bool has_tokens = sample_has_tokens(&facts->shape);

    printf("%-10s%s\n", has_tokens ? "tokens" : "samples",
           text_count(has_tokens ? facts->tokens : facts->samples).text);
    printf("files     %s, %s\n", text_count(facts->files).text,
           text_bytes((double)facts->file_bytes).text);
    if (has_tokens) {
        print_vocabulary(facts);
    } else {
        print_inputs(facts);
        printf("target    %s: %s%s\n", facts->target,
               labelling_describe(facts->shape.target, facts->shape.outputs).text,
               sample_is_dense(&facts->shape) ? " at each place" : "");
    }

    if (arguments->verify && set->checksummed_files == facts->files)
        puts("verified  every checksum matches");
    else if (arguments->verify)
        puts("verified  every sample can be read; only packed shards have stint's checksums");
    if (set->counts)
        print_balance(set, arguments->all);
}

static void print_checkpoint(const struct checkpoint_summary *checkpoint)
{
    const struct checkpoint_header *header = &checkpoint->header;

    printf("step      %s\n", text_count(header->step).text);
    printf("model     %s values in %s tensors\n", text_count(checkpoint->model_values).text,
           text_count(checkpoint->model_tensors).text);
    if (checkpoint->version == CHECKPOINT_VERSION_IN_PARTS)
        printf("index     its tensors are in the run's " PARTS_FOLDER
               "/, unless h5repack wrote it\n");
    printf("digest    %s\n", header->digest);
    if (best_exists(&header->best))
        printf("best      %s %.6g at step %s\n", header->best.metric, header->best.score,
               text_count(header->best.step).text);
    printf("processor %s\n", header->processor);
    printf("libraries %s\n", header->libraries);
    printf("verified  its checksum matches\n\n%s", checkpoint->config);
}

/* With or without the brackets that a config has. */
static bool read_shape(struct arguments *arguments, const char *text)
{
    size_t *rank = &arguments->set.shape_rank;

    text += *text == '[';
    for (*rank = 0; *rank < COUNT_OF(arguments->shape); text++) {
        char *end;
        const long extent = strtol(text, &end, 10);

        if (extent < 1 || extent > SET_MAX_SAMPLE_VALUES)
            return false;
        arguments->shape[(*rank)++] = (double)extent;
        text = end;
        if (*text != ',')
            return strcmp(text, "]") == 0 || !*text;
    }
    return false;
}

static int parse(const struct command *command, int argc, char **argv, struct arguments *arguments,
                 struct error *error)
{
    static const struct option options[] = {
        {"verify", no_argument, NULL, 'v'},         {"all", no_argument, NULL, 'a'},
        {"input", required_argument, NULL, 'i'},    {"target", required_argument, NULL, 't'},
        {"channels", required_argument, NULL, 'c'}, {"shape", required_argument, NULL, 's'},
        {"axes", required_argument, NULL, 'x'},     {"target-axes", required_argument, NULL, 'y'},
        {"as-is", no_argument, NULL, 'r'},          {0},
    };

    for (int option; (option = command_option(command, argc, argv, ":", options, error)) != -1;) {
        if (option == 'v')
            arguments->verify = true;
        else if (option == 'a')
            arguments->all = true;
        else if (option == 'r')
            arguments->set.not_strict = true;
        else if (option == 's' && !read_shape(arguments, optarg))
            return command_misuse(command, error, "--shape is such as 16,16 or 3,32,32");
        else if (option == 's')
            arguments->set.shape = arguments->shape;
        else if (option == 'i')
            arguments->set.input = optarg;
        else if (option == 'x')
            arguments->set.axes = optarg;
        else if (option == 'y')
            arguments->set.target_axes = optarg;
        else if (option == 't')
            arguments->set.target = optarg;
        else if (option == 'c' && strcmp(optarg, "first") == 0)
            arguments->set.channels = CHANNELS_FIRST;
        else if (option == 'c' && strcmp(optarg, "last") == 0)
            arguments->set.channels = CHANNELS_LAST;
        else
            return option == 'c' ? command_misuse(command, error, "--channels is first or last")
                                 : -1;
    }

    if (argc - optind != 1)
        return command_misuse(command, error, "name one path, and put a glob in quotes");
    arguments->set.path = argv[optind];
    return 0;
}

/* Messages about a set speak of a config, which this command lacks. */
static void translate_advice(struct error *error)
{
    static const char *const keys[][2] = {
        {"data.train.target_axes", "--target-axes"},
        {"data.train.axes", "--axes"},
        {"data.train.input", "--input"},
        {"data.train.target", "--target"},
        {"data.train.channels", "--channels"},
        {"data.train.shape", "--shape"},
        {"data.strict=false", "--as-is"},
        {"data.train.path", "the path"},
    };

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        for (char *found; (found = strstr(error->message, keys[i][0]));) {
            const char *rest = found + strlen(keys[i][0]);

            memmove(mempcpy(found, keys[i][1], strlen(keys[i][1])), rest, strlen(rest) + 1);
        }
    }
}

static int run(const struct command *command, int argc, char **argv)
{
    struct arguments arguments = {.set.lenient = true};
    struct inspection inspection;
    struct error error;

    if (parse(command, argc, argv, &arguments, &error) < 0)
        return command_fail(&error);

    const int result = inspect(&arguments.set, arguments.verify, &inspection, &error);
    if (result < 0)
        translate_advice(&error);
    else if (inspection.is_checkpoint)
        print_checkpoint(&inspection.checkpoint);
    else
        print_set(&inspection.set, &arguments);

    inspection_release(&inspection);
    return result < 0 ? command_fail(&error) : STINT_OK;
}

const struct command inspect_command = {
    .name = "inspect",
    .usage = "PATH [--verify] ...",
    .summary = "Describe or verify a data set or a checkpoint.",
    .details = "PATH is a checkpoint, or what data.train.path may be: an HDF5 file, a folder or a "
               "glob.\n\n"
               "  --verify                read everything, and name what is damaged\n"
               "  --all                   list every class, however many there are\n"
               "  --input, --target NAME  the datasets to read, where a file leaves a choice\n"
               "  --channels first|last   N,C,H,W or N,H,W,C, where the shape does not tell\n"
               "  --shape H,W[,C]         a sample's shape, as data.train.shape\n"
               "  --axes, --target-axes LETTERS    as data.train.axes and data.train.target_axes\n"
               "  --as-is                 take files that seem misread, as data.strict=false\n",
    .run = run,
};
