#include "data/pack/masks.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/pack/mask_survey.h"
#include "data/pack/pair_shard.h"
#include "data/pack/pairs.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_NAMED_BYTES = 2500 /* of a message, after which faulty pairs are only counted */
};

struct packing {
    const struct pack_request *request;
    struct mask_summary *summary;
    struct pairs pairs;
    struct mask_survey survey;
    struct writer *writer;
    hid_t shard; /* the one being filled, or -1 */
    size_t shard_bytes;
};

static void report(const struct packing *packing, size_t done, size_t total)
{
    const struct source_progress *progress = &packing->request->progress;

    if (progress->report)
        progress->report(progress->context, (int64_t)done, (int64_t)total);
}

static int check_pair(struct packing *packing, size_t index, struct error *error)
{
    struct mask_summary *summary = packing->summary;
    const bool is_real = summary->target == TARGET_REAL;
    struct pair pair;
    int result = pairs_read(&packing->pairs, index, is_real ? 0 : PAIR_LABELS, &pair, error);

    if (result == 0 && !is_real)
        result = mask_survey_add(&packing->survey, &pair.mask, pair.mask_path.text, error);
    for (int axis = 0; axis < 3; axis++) {
        const int64_t side = pair.image.sides[axis];

        summary->least[axis] = index == 0 ? side : MIN_OF(summary->least[axis], side);
        summary->most[axis] = MAX_OF(summary->most[axis], side);
    }
    pair_clear(&pair);
    return result;
}

/* Goes through all pairs, so that one run names every one that needs mending. */
static int check_pairs(struct packing *packing, struct error *error)
{
    int64_t faulty = 0;

    for (size_t i = 0; i < packing->pairs.count; i++) {
        struct error fault;

        report(packing, i, 0);
        if (check_pair(packing, i, &fault) == 0)
            continue;
        if (faulty++ == 0 || fault.status != STINT_BAD_INPUT)
            *error = fault;
        else if (strlen(error->message) < MAX_NAMED_BYTES)
            error_append(error, "\n  %s", fault.message);
        if (fault.status != STINT_BAD_INPUT)
            return -1;
    }
    if (faulty > 1)
        error_prepend(error, "%s of %s pairs cannot be packed:\n  ", text_count(faulty).text,
                      text_count((int64_t)packing->pairs.count).text);
    return faulty > 0 ? -1 : 0;
}

static int close_shard(struct packing *packing, struct error *error)
{
    size_t size;

    h5_lock();
    void *image = writer_number_shard(packing->writer, packing->shard, error) < 0
                      ? NULL
                      : h5_image(packing->shard, &size, error);
    h5_close(packing->shard);
    h5_unlock();
    packing->shard = -1;
    packing->shard_bytes = 0;

    const int result = image ? writer_add_shard(packing->writer, image, size, error) : -1;
    free(image);
    return result;
}

static size_t bytes_of(const struct raster *raster)
{
    return (size_t)(raster_voxels(raster) * raster->channels) * number_bytes(raster->type);
}

static int store_pair(struct packing *packing, size_t index, struct pair *pair, struct error *error)
{
    struct mask_summary *summary = packing->summary;

    if (index == 0)
        summary->target_channels = summary->target == TARGET_REAL ? pair->mask.channels : 1;
    if (pair->mask.channels != summary->target_channels)
        return error_input(error, "%s has %d channel%s, but the fields before it have %d",
                           pair->mask_path.text, pair->mask.channels,
                           text_plural(pair->mask.channels), summary->target_channels);
    if (summary->target == TARGET_CLASS && mask_narrow(&pair->mask, error) < 0)
        return -1;

    const size_t bytes = bytes_of(&pair->image) + bytes_of(&pair->mask) + pair->image.geometry.size;
    if (packing->shard >= 0 && packing->shard_bytes + bytes > packing->request->shard_bytes &&
        close_shard(packing, error) < 0)
        return -1;
    packing->shard_bytes += bytes;

    h5_lock();
    if (packing->shard < 0)
        packing->shard = pair_shard_create(summary->rank, summary->target, error);
    const int result = packing->shard < 0
                           ? -1
                           : pair_shard_add(packing->shard, (int64_t)index,
                                            packing->pairs.images.names.items[index], &pair->image,
                                            &pair->mask, summary->target, error);
    h5_unlock();
    return result;
}

static int store_pairs(struct packing *packing, struct error *error)
{
    const enum pair_parts parts =
        packing->summary->target == TARGET_CLASS ? PAIR_IMAGE | PAIR_LABELS : PAIR_IMAGE;

    for (size_t i = 0; i < packing->pairs.count; i++) {
        struct pair pair;
        const bool stored = pairs_read(&packing->pairs, i, parts, &pair, error) == 0 &&
                            store_pair(packing, i, &pair, error) == 0;

        pair_clear(&pair);
        /* A full shard goes before the next pair is read, so that two large ones are never held. */
        if (!stored || (packing->shard_bytes >= packing->request->shard_bytes &&
                        close_shard(packing, error) < 0))
            return -1;
        report(packing, i + 1, packing->pairs.count);
    }
    return packing->shard < 0 ? 0 : close_shard(packing, error);
}

int pack_masks(const struct pack_request *request, const char *masks, struct mask_summary *summary,
               struct error *error)
{
    static const enum raster_channel_axis axes[] = {[CHOICE_OPEN] = RASTER_CHANNELS_OPEN,
                                                    [CHOICE_YES] = RASTER_CHANNELS_FIRST,
                                                    [CHOICE_NO] = RASTER_CHANNELS_LAST};
    const char *given = request->target_kind;
    struct packing packing = {.request = request, .summary = summary, .shard = -1};
    int result = -1;

    *summary = (struct mask_summary){.target = TARGET_CLASS};
    if (given && (!target_kind_from_name(given, &summary->target) ||
                  (summary->target != TARGET_CLASS && summary->target != TARGET_REAL)))
        return error_input(error, "--target-kind is '%s', but with --masks must be class or real",
                           given);

    if (pairs_open(&packing.pairs, request->source, masks, axes[request->options.channels_first],
                   error) < 0)
        goto done;
    summary->rank = packing.pairs.rank;
    summary->channels = packing.pairs.channels;

    packing.writer = writer_create(request->folder, request->shard_bytes, NULL, NULL, error);
    if (!packing.writer || check_pairs(&packing, error) < 0 ||
        (summary->target == TARGET_CLASS &&
         mask_survey_decide(&packing.survey, given != NULL, &summary->target, error) < 0) ||
        store_pairs(&packing, error) < 0)
        goto done;

    result = writer_finish(packing.writer, &summary->written, error);
    summary->written.samples = (int64_t)packing.pairs.count;

done:
    h5_lock();
    h5_close(packing.shard);
    h5_unlock();
    writer_destroy(packing.writer);
    pairs_clear(&packing.pairs);
    return result;
}
