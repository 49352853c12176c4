#include "data/dense/labels.h"

#include "data/dense/notes.h"
#include "data/dense/survey.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

struct search {
    bool has_classes;
    pthread_mutex_t lock;
    struct label_findings *findings;
};

struct sample_search {
    const struct dense_store *store;
    struct search *search;
    int64_t sample;
    const int64_t *sides;
    uint64_t hash;
    float last; /* the label that was noted last, or NaN */
    uint64_t *points;
    int64_t point_count;
};

static void keep_first(struct label_fault *fault, struct label_fault found)
{
    *fault = found.sample < fault->sample ? found : *fault;
}

/* Returns false for a fraction. */
static bool note_label(struct sample_search *own, float label)
{
    struct label_findings *findings = own->search->findings;
    const bool is_whole = isfinite(label) && label == floorf(label);
    const bool is_label = label >= 0 && label < DENSE_LABELS;

    if (is_whole && is_label &&
        __atomic_load_n(&findings->seen[(int)label / 64], __ATOMIC_RELAXED) >> (int)label % 64 & 1)
        return true;

    pthread_mutex_lock(&own->search->lock);
    if (!is_whole && !isnan(label))
        keep_first(&findings->fraction, (struct label_fault){own->sample, label});
    else if (!is_label ||
             (own->search->has_classes && dense_class_of(own->store, label) == TARGET_IGNORED))
        keep_first(&findings->stray, (struct label_fault){own->sample, label});
    else
        __atomic_fetch_or(&findings->seen[(int)label / 64], UINT64_C(1) << (int)label % 64,
                          __ATOMIC_RELAXED);
    pthread_mutex_unlock(&own->search->lock);
    return is_whole || isnan(label);
}

static int search_piece(void *context, const struct region *region, float *labels,
                        struct error *error)
{
    struct sample_search *own = context;
    const bool is_dense = own->store->index.form.is_dense;

    (void)error;
    own->hash += values_hash(labels, region, own->sides, 1);
    for (int64_t row = 0; row < region->sides[0] * region->sides[1]; row++) {
        const int64_t start = region_row_start(region, row, own->sides);

        for (int64_t i = 0; i < region->sides[2]; i++) {
            const float label = *labels++;

            if (is_dense && (isnan(label) || label == own->store->settings.ignored))
                continue;
            if (label != own->last && !note_label(own, label))
                return 1;
            own->last = label;
            if (own->points && label > 0 && label < DENSE_LABELS)
                points_offer(own->points, own->point_count, start + i, (int)label);
        }
    }
    return 0;
}

static int search_sample(const struct dense_set *set, int64_t sample, void *context,
                         struct error *error)
{
    const struct dense_store *store = set->store;
    const struct dense_block *block = dense_index_find(&store->index, sample).block;
    const struct region whole = block_region(&store->index, block, DATA_TARGETS);
    struct sample_search own = {store,
                                context,
                                sample,
                                whole.sides,
                                .last = NAN,
                                .points = store->points ? dense_points(store, sample) : NULL,
                                .point_count = dense_point_count(block)};
    const int result = dense_walk(&set->reader, sample, DATA_TARGETS, search_piece, &own, error);

    if (own.points)
        points_finish(own.points, own.point_count);
    __atomic_fetch_add(&own.search->findings->hash, values_mix((uint64_t)sample, own.hash),
                       __ATOMIC_RELAXED);
    return result;
}

static uint64_t *points_from(const struct dense_set *set, int64_t sample)
{
    const struct dense_store *store = set->store;

    return sample < set->set.facts->samples
               ? dense_points(store, sample)
               : store->points + store->first_points[store->index.block_count];
}

int labels_survey(const struct dense_set *set, bool has_classes, const struct cluster *cluster,
                  struct error *error)
{
    struct label_findings *findings = &set->store->findings;
    struct label_findings own = {.fraction.sample = INT64_MAX, .stray.sample = INT64_MAX};
    struct search search = {has_classes, PTHREAD_MUTEX_INITIALIZER, &own};

    if (notes_take(set, SURVEY_LABELS, cluster))
        return 0;

    *findings = own;
    if (survey_run(set, search_sample, &search, cluster, error) < 0)
        return -1;

    for (int rank = 0; rank < cluster->size; rank++) {
        struct label_findings other = own;

        cluster_broadcast(cluster, rank, &other, sizeof other);
        findings->hash += other.hash;
        for (size_t i = 0; i < COUNT_OF(other.seen); i++)
            findings->seen[i] |= other.seen[i];
        keep_first(&findings->fraction, other.fraction);
        keep_first(&findings->stray, other.stray);

        if (set->store->points) {
            uint64_t *first = points_from(set, survey_share(set, rank, cluster));
            const uint64_t *end = points_from(set, survey_share(set, rank + 1, cluster));

            cluster_broadcast(cluster, rank, first, (size_t)(end - first) * sizeof *first);
        }
    }
    return 0;
}
