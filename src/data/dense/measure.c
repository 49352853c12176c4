#include "data/dense/measure.h"

#include "data/dense/notes.h"
#include "data/dense/sums.h"
#include "data/dense/survey.h"
#include "data/read/targets.h"

#include <math.h>

struct measurement {
    const struct dense_set *set;
    int64_t sample;
    enum data_side side;
    struct region whole;
    bool hashes;
    uint64_t hash;
    struct sample_sums sums; /* zeros if none are wanted */
};

int dense_check(const struct dense_set *set, int64_t sample, enum data_side side,
                const float *values, int64_t places, struct error *error)
{
    const struct dense_index *index = &set->store->index;
    const struct dense_settings may_miss = {.fills_missing = true};
    const int channels = index->form.channels[side];
    int64_t fault;

    if (side == DATA_TARGETS && !index->form.is_dense)
        fault = targets_check_floats(&set->set.facts->shape, values, error) < 0 ? 0 : -1;
    else
        fault = values_find_fault(values, places * channels,
                                  side == DATA_INPUTS ? &set->store->settings : &may_miss, error);
    if (fault < 0)
        return 0;
    dense_index_blame(index, sample, side, (int)(fault % channels), error);
    return -1;
}

static int measure_piece(void *context, const struct region *region, float *values,
                         struct error *error)
{
    struct measurement *own = context;
    const int64_t places = sides_places(region->sides);

    if (dense_check(own->set, own->sample, own->side, values, places, error) < 0)
        return -1;
    if (own->hashes)
        own->hash += values_hash(values, region, own->whole.sides,
                                 own->set->store->index.form.channels[own->side]);
    sample_sums_add(&own->sums, values, places);
    return 0;
}

/* The caller releases the sums. */
static int measure_side(struct measurement *own, bool has_sums, struct error *error)
{
    const struct dense_index *index = &own->set->store->index;

    own->whole = block_region(index, dense_index_find(index, own->sample).block, own->side);
    if ((has_sums && sample_sums_begin(&own->sums, sides_places(own->whole.sides),
                                       index->form.channels[own->side], error) < 0) ||
        dense_walk(&own->set->reader, own->sample, own->side, measure_piece, own, error) < 0)
        return -1;
    sample_sums_finish(&own->sums);
    return 0;
}

/* Classes are wholly in the fingerprint. */
int dense_measure(struct set *set, int64_t sample, uint64_t *digest, struct moments *const *moments,
                  struct error *error)
{
    const bool has_values = set->facts->shape.target != TARGET_CLASS && !set->options->no_targets;
    int result = 0;

    for (int side = 0; result == 0 && side < (has_values ? DATA_SIDES : DATA_TARGETS); side++) {
        struct measurement own = {dense_of(set), sample, (enum data_side)side, .hashes = true};

        result = measure_side(&own, moments[side] != NULL, error);
        *digest += values_mix((uint64_t)sample * DATA_SIDES + (uint64_t)side, own.hash);
        for (int i = 0; result == 0 && i < own.sums.channels; i++)
            moments_merge(&moments[side][i], &own.sums.moments[i], 1);
        sample_sums_release(&own.sums);
    }
    return result;
}

int dense_measure_scales(const struct dense_set *set, int64_t sample, struct channel_scale *scales,
                         struct error *error)
{
    struct measurement own = {set, sample, DATA_INPUTS};
    const int result = measure_side(&own, true, error);

    if (result == 0)
        scales_from_moments(scales, own.sums.moments, own.sums.channels);
    sample_sums_release(&own.sums);
    return result;
}

static int fill_scales(const struct dense_set *set, int64_t sample, void *scales,
                       struct error *error)
{
    return dense_measure_scales(set, sample,
                                (struct channel_scale *)scales +
                                    sample * set->store->index.form.channels[DATA_INPUTS],
                                error);
}

int dense_survey_scales(const struct dense_set *set, const struct cluster *cluster,
                        struct error *error)
{
    struct dense_store *store = set->store;
    const int64_t channels = store->index.form.channels[DATA_INPUTS];

    store->scales =
        memory_allocate((size_t)(set->set.facts->samples * channels), sizeof *store->scales, error);
    if (cluster_agree(cluster, store->scales ? 0 : -1, error) < 0)
        return -1;
    if (notes_take(set, SURVEY_SCALES, cluster))
        return 0;
    if (survey_run(set, fill_scales, store->scales, cluster, error) < 0)
        return -1;

    for (int rank = 0; rank < cluster->size; rank++) {
        const int64_t first = survey_share(set, rank, cluster);
        const int64_t count = survey_share(set, rank + 1, cluster) - first;

        cluster_broadcast(cluster, rank, store->scales + first * channels,
                          (size_t)(count * channels) * sizeof *store->scales);
    }
    return 0;
}

struct tally {
    const struct dense_set *set;
    int64_t *counts;
};

static int count_piece(void *context, const struct region *region, float *values,
                       struct error *error)
{
    const struct tally *tally = context;
    const struct sample_shape *shape = &tally->set->set.facts->shape;

    (void)error;
    for (int i = 0; shape->target != TARGET_CLASS && i < shape->outputs; i++)
        tally->counts[i] += values[i] >= 0.5F;
    for (int64_t i = 0; shape->target == TARGET_CLASS && i < sides_places(region->sides); i++) {
        const int32_t class = dense_class_of(tally->set->store, values[i]);

        if (class != TARGET_IGNORED)
            tally->counts[class]++;
    }
    return 0;
}

int dense_count_classes(struct set *set, int64_t *counts, struct error *error)
{
    struct tally tally = {dense_of(set), counts};
    int result = 0;

    for (int64_t sample = 0; result == 0 && sample < set->facts->samples; sample++)
        result = dense_walk(&tally.set->reader, sample, DATA_TARGETS, count_piece, &tally, error);
    return result;
}
