#include "data/source_set.h"

#include "data/source.h"

#include <stdlib.h>

struct source_set {
    struct set set;
    struct set_options options;
    struct data_source *source;
};

static struct data_source *source_of(const struct set *set)
{
    return ((const struct source_set *)set)->source;
}

static void close_set(struct set *set)
{
    data_source_close(source_of(set));
    free(set);
}

static int read_sample(struct set *set, int64_t sample, set_visitor *visit, void *context,
                       void *target, struct error *error)
{
    return data_source_read(source_of(set), sample, visit, context, target, error);
}

static void blame(struct set *set, int64_t sample, struct error *error)
{
    data_source_blame(source_of(set), sample, error);
}

static size_t reading_bytes(const struct set *set)
{
    return sample_input_bytes(&set->facts->shape);
}

static int read_run(struct set *set, int64_t first, int64_t count, set_visitor *visit, void *inputs,
                    void *targets, struct error *error)
{
    return data_source_read_run(source_of(set), first, count, visit, inputs, targets, error);
}

static void centre(struct set *set, enum data_side side, const double *origins)
{
    source_of(set)->origins[side] = origins;
}

static const struct set_type source_set_type = {
    .close = close_set,
    .read_sample = read_sample,
    .blame = blame,
    .reading_bytes = reading_bytes,
    .read_run = read_run,
    .centre = centre,
};

struct set *source_set_open(const struct set_options *options, const struct set_schema *schema,
                            const struct cluster *cluster, struct error *error)
{
    struct source_set *own = memory_allocate(1, sizeof *own, error);

    if (cluster_agree(cluster, own ? 0 : -1, error) == 0 && own) {
        own->options = *options;
        own->source = data_source_open(&own->options, schema, cluster, error);
    }
    if (!own || !own->source) {
        free(own);
        return NULL;
    }

    const struct data_source *source = own->source;
    own->set = (struct set){&source_set_type,        &own->options,       &source->facts,
                            source->type->kind.name, source->class_names, source->hash};
    return &own->set;
}
