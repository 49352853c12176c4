#include "data/pack/pack.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/pack/column_survey.h"
#include "data/pack/profile.h"
#include "data/pack/source_open.h"

#include <stdlib.h>
#include <string.h>

struct packing {
    const struct pack_request *request;
    struct path labels_path; /* empty if the source has its own labels */
    struct source_options labels_options;
    struct labelling targets;
    struct shard_inputs origin; /* of the set that the classes come from */
    int64_t total;

    struct source *inputs;
    struct source *labels; /* may be `inputs` */
    struct writer *writer;
    void *target;
};

/* MNIST and its kin put train-labels-idx1-ubyte beside train-images-idx3-ubyte, and people often
 * unzip only one of them. */
static bool find_sibling(const char *source, struct path *sibling)
{
    const char *images = strstr(path_name(source), "images");
    const char *rank = images ? strstr(images, "idx") : NULL;
    struct error ignored;

    if (!rank || !rank[strlen("idx")])
        return false;

    const char *middle = images + strlen("images");
    const char *ending = rank + strlen("idx3");
    const size_t plain = strlen(ending) - (text_ends_with(ending, ".gz") ? strlen(".gz") : 0);

    for (int zipped = 0; zipped <= 1; zipped++) {
        if (path_format(sibling, &ignored, "%.*slabels%.*sidx1%.*s%s", (int)(images - source),
                        source, (int)(rank - middle), middle, (int)plain, ending,
                        zipped ? ".gz" : "") == 0 &&
            file_exists(sibling->text))
            return true;
    }
    return false;
}

static int find_labels(struct packing *packing, const struct source_type *type, struct error *error)
{
    const struct pack_request *request = packing->request;

    if (type->feature == FEATURE_PICTURES && request->labels)
        return error_input(error,
                           "%s is a folder, whose own folders name the classes; leave out "
                           "--labels",
                           request->source);
    if (request->labels && file_is_folder(request->labels))
        return error_input(error, "%s is a folder; --labels names a file", request->labels);
    if (request->labels)
        return path_format(&packing->labels_path, error, "%s", request->labels);
    if (type->feature != FEATURE_CHANNELS)
        return 0;

    if (type->has_members)
        return path_format(&packing->labels_path, error, "%s", request->source);
    if (!find_sibling(request->source, &packing->labels_path))
        return error_input(error, "%s holds no labels; name their file with --labels",
                           request->source);
    log_note("taking the labels from %s", packing->labels_path.text);
    return 0;
}

/* With a file of labels, --target is about that file, --decimal about whichever are tables,
 * --name and --group about the first that is one, and the other options about the source. */
static int share_options(struct packing *packing, const struct source_type *type,
                         struct source_options *inputs, struct error *error)
{
    const struct pack_request *request = packing->request;
    const char *path = packing->labels_path.text;
    const struct source_type *labels_type = path[0] ? source_recognise(path, error) : type;
    struct source_options *labels = &packing->labels_options;

    if (!labels_type)
        return -1;

    const bool labels_table = path[0] && labels_type->feature == FEATURE_COLUMNS;
    if (request->labels_header != CHOICE_OPEN && !labels_table)
        return error_input(error, "--labels-header needs a text file as --labels; leave it out");

    *inputs = request->options;
    inputs->skips_unlabelled = !path[0];
    inputs->trusts_labels = packing->targets.kind_given && packing->targets.kind == TARGET_CLASS &&
                            !request->doubts_labels;
    *labels = *inputs;
    if (path[0]) {
        *labels =
            (struct source_options){.targets = inputs->targets, .header = request->labels_header};
        inputs->targets = (struct name_list){0};
    }
    if (path[0] && strcmp(path, request->source) == 0) {
        labels->member = inputs->member;
        labels->labels_beside_inputs = true;
    }
    labels->quiet = true;
    if (labels_table && type->feature != FEATURE_COLUMNS) {
        memcpy(labels->tag_columns, inputs->tag_columns, sizeof labels->tag_columns);
        memset(inputs->tag_columns, 0, sizeof inputs->tag_columns);
    }
    if (labels_table) {
        labels->decimal_comma = inputs->decimal_comma;
        if (type->feature != FEATURE_COLUMNS)
            inputs->decimal_comma = CHOICE_OPEN;
    }

    if (source_check_options(type, request->source, inputs, error) < 0)
        return -1;
    return source_check_options(labels_type, path, labels, error);
}

static int adopt_classes(struct packing *packing, struct error *error)
{
    const char *origin = packing->request->classes_from;
    struct path first;

    if (writer_shard_path(&first, origin, 0, error) < 0)
        return -1;
    if (!file_exists(first.text))
        return error_input(error,
                           "%s is not a packed data set; --classes-from names the folder "
                           "that the training set was packed into",
                           origin);

    packing->targets.origin = origin;
    return shard_read_meaning(first.text, &packing->targets, &packing->origin, error);
}

static int take_given_targets(struct packing *packing, struct error *error)
{
    const struct pack_request *request = packing->request;
    struct labelling *targets = &packing->targets;
    enum target_kind kind;

    if (request->classes_from && adopt_classes(packing, error) < 0)
        return -1;
    if (request->rules && column_types_copy(&packing->origin.types, request->rules, error) < 0)
        return -1;
    if (!request->target_kind)
        return 0;

    if (!target_kind_from_name(request->target_kind, &kind))
        return error_input(error,
                           "--target-kind is '%s', but must be class, real, multi_label or "
                           "soft",
                           request->target_kind);
    if (targets->origin && kind != targets->kind)
        return error_input(error, "--target-kind is %s, but the targets of %s are %s",
                           request->target_kind, targets->origin, target_kind_names[targets->kind]);
    targets->kind = kind;
    targets->kind_given = true;
    return 0;
}

/* A model knows its inputs by place, so other columns would give wrong results without a sign. */
static int check_columns(const struct packing *packing, struct error *error)
{
    const struct name_list *own = &packing->inputs->columns;
    const struct name_list *wanted = &packing->origin.types.names;

    if (own->count == 0 || wanted->count == 0 || packing->request->rules)
        return 0;

    for (size_t i = 0; i < MAX_OF(own->count, wanted->count); i++) {
        const char *found = i < own->count ? own->items[i] : "(none)";
        const char *expected = i < wanted->count ? wanted->items[i] : "(none)";

        if (!name_equals(found, expected))
            return error_input(error,
                               "input %zu is '%s' in %s, but '%s' in %s; give both the "
                               "same columns in the same order",
                               i + 1, found, packing->request->source, expected,
                               packing->targets.origin);
    }
    return 0;
}

/* Nothing tells which of too many columns without names are the training set's. */
static int check_width(const struct packing *packing, struct error *error)
{
    const struct source *inputs = packing->inputs;
    const int wanted = (int)packing->origin.types.count;

    if (inputs->rank != 1 || wanted == 0 || inputs->extents[0] <= wanted || packing->request->rules)
        return 0;
    return error_input(error, "%s has %d inputs, but %s has %d; %s", inputs->path.text,
                       inputs->extents[0], packing->targets.origin, wanted,
                       source_surplus_advice(inputs));
}

/* With a training set to follow, the inputs take its columns, their spelling and its precision. */
static int settle_inputs(struct packing *packing, struct error *error)
{
    struct source *inputs = packing->inputs;
    struct shard_inputs *origin = &packing->origin;
    const struct profile_model model = {(int)origin->types.count, &origin->types.names};

    if (packing->request->keeps_row_numbers && inputs->rank != 1)
        return error_input(error,
                           "%s holds images, to which --keep-row-numbers does not apply; leave it "
                           "out",
                           inputs->path.text);
    if (inputs->type->feature == FEATURE_COLUMNS &&
        column_survey(inputs, &origin->types, error) < 0)
        return -1;
    if (profile_for_packing(inputs, packing->request->keeps_row_numbers, model, error) < 0 ||
        check_columns(packing, error) < 0 || check_width(packing, error) < 0)
        return -1;

    if (origin->has_doubles && inputs->encoding == INPUT_FLOATS)
        inputs->encoding = INPUT_DOUBLES;
    if (inputs->columns.count == 0 || origin->types.names.count == 0 || packing->request->rules)
        return 0;
    names_clear(&inputs->columns);
    return names_add_all(&inputs->columns, &origin->types.names, error);
}

static struct source *open_labels(const struct packing *packing, struct error *error)
{
    const char *path = packing->labels_path.text;

    return source_open(path[0] ? path : packing->request->source, SOURCE_LABELS,
                       &packing->labels_options, error);
}

static int refuse_signal(const struct source *source, struct error *error)
{
    const int height = source->extents[0];
    const int width = source->extents[1];

    if (!source->may_be_signal)
        return 0;
    return error_input(error,
                       "%s has samples of %d x %d, which may be signals or grey images; for %d "
                       "readings of %d channels add --channels %s, and save images with a last "
                       "axis of 1",
                       source->path.text, height, width, MAX_OF(height, width),
                       MIN_OF(height, width), height > width ? "last" : "first");
}

static int scan_labels(struct packing *packing, struct error *error)
{
    struct source *labels = open_labels(packing, error);

    packing->total =
        labels ? labelling_survey(&packing->targets, labels, packing->request->progress, error)
               : -1;
    source_close(labels);
    if (packing->total < 0)
        return -1;

    packing->labels = packing->labels_path.text[0] ? open_labels(packing, error) : packing->inputs;
    packing->target = memory_allocate(1, labelling_bytes(&packing->targets), error);
    return packing->labels && packing->target ? 0 : -1;
}

/* Counts the samples that are left, so as to give both numbers. */
static int refuse_counts(const struct packing *packing, int64_t samples, bool more,
                         struct error *error)
{
    struct source_sample sample;
    int result = more;

    while (result > 0 && (result = source_next(packing->inputs, &sample, error)) > 0)
        samples++;
    if (result < 0)
        return -1;

    error_describe(error, STINT_BAD_INPUT,
                   "%s has %s sample%s, but %s has %s label%s; they must match one to one",
                   packing->request->source, text_count(samples).text, text_plural(samples),
                   packing->labels_path.text, text_count(packing->total).text,
                   text_plural(packing->total));
    if (packing->labels->type->feature == FEATURE_COLUMNS && llabs(samples - packing->total) == 1)
        error_append(error, ". If the labels' first row is %s, add --labels-header %s",
                     samples < packing->total ? "a header" : "a label",
                     samples < packing->total ? "yes" : "no");
    return -1;
}

/* Returns 1 if there was another sample, 0 at the end, or -1. */
static int copy_sample(struct packing *packing, int64_t copied, struct error *error)
{
    struct source_sample sample;
    const int found = source_next(packing->inputs, &sample, error);
    struct source_sample labelled = sample;

    if (found >= 0 && packing->labels != packing->inputs) {
        const int found_label = source_next(packing->labels, &labelled, error);

        if (found_label < 0)
            return -1;
        if (found_label != found)
            return refuse_counts(packing, copied + found, found, error);
    }
    if (found <= 0)
        return found;

    for (int tag = 0; tag < TAG_COUNT; tag++)
        sample.tags[tag] = sample.tags[tag] ? sample.tags[tag] : labelled.tags[tag];
    if (labelling_encode(&packing->targets, packing->labels, labelled.label, packing->target,
                         error) < 0 ||
        writer_add(packing->writer, &sample, packing->target, error) < 0)
        return -1;
    return 1;
}

static int copy_samples(struct packing *packing, struct error *error)
{
    const struct pack_request *request = packing->request;
    int64_t copied = 0;
    int result;

    while ((result = copy_sample(packing, copied, error)) > 0) {
        copied++;
        if (request->progress.report)
            request->progress.report(request->progress.context, copied + packing->inputs->skipped,
                                     packing->total);
    }
    if (result == 0 && copied == 0)
        return error_input(error, "%s holds no picture that can be read", request->source);
    return result;
}

static void summarise(const struct packing *packing, struct pack_summary *summary)
{
    const struct source *inputs = packing->inputs;

    summary->skipped = inputs->skipped;
    for (int i = 0; inputs->types.count > 0 && i < inputs->extents[0]; i++) {
        const struct column_type *type = &inputs->types.items[inputs->kept ? inputs->kept[i] : i];

        summary->kinds[type->kind]++;
        summary->with_missing += type->has_missing;
    }
    summary->encoding = inputs->encoding;
    summary->rank = inputs->rank;
    memcpy(summary->extents, inputs->extents, sizeof summary->extents);
    summary->target = packing->targets.kind;
    summary->outputs = packing->targets.outputs;
}

int pack(const struct pack_request *request, struct pack_summary *summary, struct error *error)
{
    const struct source_type *type = source_recognise(request->source, error);
    struct packing packing = {.request = request};
    struct source_options options;
    int result = -1;

    if (!type || find_labels(&packing, type, error) < 0 ||
        take_given_targets(&packing, error) < 0 ||
        share_options(&packing, type, &options, error) < 0)
        goto done;

    packing.inputs =
        source_open(request->source, packing.labels_path.text[0] ? SOURCE_INPUTS : SOURCE_BOTH,
                    &options, error);
    if (!packing.inputs || refuse_signal(packing.inputs, error) < 0 ||
        settle_inputs(&packing, error) < 0)
        goto done;

    packing.writer = writer_create(request->folder, request->shard_bytes, packing.inputs,
                                   &packing.targets, error);
    if (!packing.writer || scan_labels(&packing, error) < 0 || copy_samples(&packing, error) < 0)
        goto done;

    summarise(&packing, summary);
    result = writer_finish(packing.writer, &summary->written, error);

done:
    writer_destroy(packing.writer);
    if (packing.labels != packing.inputs)
        source_close(packing.labels);
    source_close(packing.inputs);
    free(packing.target);
    column_types_clear(&packing.origin.types);
    labelling_clear(&packing.targets);
    return result;
}
