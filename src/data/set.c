#include "data/set.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/dense/dense_set.h"
#include "data/in_place.h"
#include "data/read/row_set.h"
#include "data/read/stage.h"
#include "data/source_set.h"
#include "data/tokens/token_set.h"

#include <inttypes.h>
#include <stdlib.h>

struct set *set_open(const struct set_options *given, const struct set_schema *schema,
                     const struct cluster *cluster, struct error *error)
{
    struct set_options options = *given;

    options.key = options.key ? options.key : "data.train";
    if (options.source)
        return source_set_open(&options, schema, cluster, error);

    h5_lock();
    filter_register();
    h5_unlock();
    if ((options.axes || options.target_axes) &&
        (options.context > 0 || (schema && !schema->facts.has_axes))) {
        error_describe(error, STINT_BAD_INPUT, "%s.%s has no use %s; remove it", options.key,
                       options.axes ? "axes" : "target_axes",
                       options.context > 0 ? "with data.context"
                                           : "unless data.train has axes too");
        return NULL;
    }
    if (options.context > 0)
        return token_set_open(&options, schema, cluster, error);
    if (dense_set_is_meant(&options, schema, cluster))
        return dense_set_open(&options, schema, cluster, error);
    if (in_place_is_meant(&options, schema, cluster))
        return in_place_open(&options, schema, cluster, error);
    return row_set_open(&options, schema, cluster, error);
}

struct set *set_clone(const struct set *original, struct error *error)
{
    return original->type->clone(original, error);
}

void set_close(struct set *set)
{
    if (set)
        set->type->close(set);
}

const struct set_options *set_given(const struct set *set)
{
    return set->options;
}

const struct set_facts *set_facts(const struct set *set)
{
    return set->facts;
}

const char *set_origin(const struct set *set)
{
    return set->origin;
}

const char *set_class_names(const struct set *set)
{
    return set->class_names;
}

int set_describe(const struct set *set, struct set_schema *schema, struct error *error)
{
    *schema = (struct set_schema){.facts = *set->facts, .options = *set->options};
    if (set->catalog)
        schema->first_file = catalog_path(set->catalog, set->catalog->shards);
    if (set_schema_name(schema, set->class_names, NULL, error) < 0)
        return -1;
    return set->type->describe ? set->type->describe(set, schema, error) : 0;
}

uint64_t set_target_hash(const struct set *set)
{
    return set->target_hash;
}

uint64_t set_stamp(const struct set *set)
{
    return catalog_stamp(set->catalog);
}

int set_count_classes(struct set *set, int64_t *counts, struct error *error)
{
    return set->type->count_classes(set, counts, error);
}

int set_read_classes(struct set *set, int32_t *classes, struct error *error)
{
    if (set->type->read_classes)
        return set->type->read_classes(set, classes, error);

    for (int64_t i = 0; i < set->facts->samples; i++) {
        if (set_read_target(set, i, &classes[i], error) < 0)
            return -1;
    }
    return 0;
}

int set_read_groups(const struct set *set, const char *dataset, uint64_t *groups,
                    struct error *error)
{
    if (!set->type->read_groups)
        return error_input(error, "%s %s", set->origin,
                           set->catalog ? "has no groups" : "is a source, and has no datasets");
    return set->type->read_groups(set, dataset, groups, error);
}

int set_read_sample(struct set *set, int64_t sample, set_visitor *visit, void *context,
                    void *target, struct error *error)
{
    return set->type->read_sample(set, sample, visit, context, target, error);
}

int set_read_input(struct set *set, int64_t sample, set_visitor *visit, void *context,
                   struct error *error)
{
    return set_read_sample(set, sample, visit, context, NULL, error);
}

int set_read_target(struct set *set, int64_t sample, void *target, struct error *error)
{
    return set_read_sample(set, sample, NULL, NULL, target, error);
}

int set_read_run(struct set *set, int64_t first, int64_t count, set_visitor *visit, void *inputs,
                 void *targets, struct error *error)
{
    return set->type->read_run(set, first, count, visit, inputs, targets, error);
}

int set_deliver(struct set *set, const struct set_request *request, void *input, void *target,
                struct error *error)
{
    return set->type->deliver(set, request, input, target, error);
}

int set_measure(struct set *set, int64_t sample, uint64_t *digest, struct moments *const *moments,
                struct error *error)
{
    return set->type->measure(set, sample, digest, moments, error);
}

bool set_fits_floats(const struct set *set, enum data_side side)
{
    return !set->type->read_exact || catalog_fits_floats(set->catalog, part_of(side));
}

/* Through the set's own cache, which the samples are wanted in anyway. */
static int read_widened(struct set *set, enum data_side side, const int64_t *samples, int64_t count,
                        set_visitor *visit, void *context, struct error *error)
{
    const struct side_shape extent = side_shape(&set_facts(set)->shape, side);
    const size_t values = extent.channels * extent.places;
    void *stored = memory_allocate(values, number_bytes(extent.type), error);
    double *widened = memory_allocate(values, sizeof *widened, error);
    int result = stored && widened ? 0 : -1;

    for (int64_t i = 0; i < count && result == 0; i++) {
        result = side == DATA_INPUTS
                     ? set_read_input(set, samples[i], set_copy_values, stored, error)
                     : set_read_target(set, samples[i], stored, error);
        number_convert(&(struct number_format){.type = extent.type}, stored, values, NUMBER_F64,
                       widened);
        if (result == 0)
            result = visit(context, widened, values * sizeof *widened, error);
    }
    free(widened);
    free(stored);
    return result;
}

int set_read_exact(struct set *set, enum data_side side, const int64_t *samples, int64_t count,
                   set_visitor *visit, void *context, struct error *error)
{
    if (set_fits_floats(set, side))
        return read_widened(set, side, samples, count, visit, context, error);
    return set->type->read_exact(set, side, samples, count, visit, context, error);
}

void set_centre(struct set *set, enum data_side side, const double *origins)
{
    if (set->type->centre)
        set->type->centre(set, side, origins);
}

char *set_sample_name(struct set *set, int64_t sample, struct error *error)
{
    if (set->type->sample_name)
        return set->type->sample_name(set, sample, error);
    return text_format(error, "%" PRId64, sample);
}

void set_blame(struct set *set, int64_t sample, struct error *error)
{
    set->type->blame(set, sample, error);
}

size_t set_whole_bytes(const struct set *set)
{
    return set->type->whole_bytes ? set->type->whole_bytes(set) : 0;
}

/* The shard's image, and the file that keeps it. */
size_t set_in_place_bytes(const struct set *set)
{
    return set->catalog && set->catalog->memory ? 2 * (size_t)set->facts->file_bytes : 0;
}

size_t set_reading_bytes(const struct set *set)
{
    return set->type->reading_bytes(set);
}

int set_plan(struct set *set, size_t cache_bytes, struct set_access access, enum set_pace *pace,
             struct error *error)
{
    *pace = SET_KEEPS_PACE;
    return set->type->plan ? set->type->plan(set, cache_bytes, access, pace, error) : 0;
}

void set_rest(struct set *set)
{
    if (set->type->rest)
        set->type->rest(set);
}

int set_stage(struct set *set, const char *folder, const struct cluster *cluster,
              struct error *error)
{
    return set->catalog && !set->catalog->memory
               ? stage_shards(set->catalog, folder, cluster, error)
               : 0;
}
