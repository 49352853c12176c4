#include "data/augment/resolve.h"

#include "data/image/picture.h"
#include "data/state.h"

/* Part of the result of every run with augment.bits=auto. */
enum {
    PICTURES_LOOKED_AT = 32
};

static int note_depth(void *is_deep, const void *input, size_t bytes, struct error *error)
{
    (void)error;
    *(bool *)is_deep = image_is_deep((struct image_file){input, bytes});
    return 0;
}

/* A stray deep picture that this misses is as bright with 8 bits as it would be with 16. */
static int look_for_depth(struct set *files, bool *is_deep, struct error *error)
{
    const int64_t samples = set_facts(files)->samples;
    const int64_t count = MIN_OF(samples, PICTURES_LOOKED_AT);
    int result = 0;

    for (int64_t i = 0; i < count && result == 0 && !*is_deep; i++)
        result = set_read_input(files, i * samples / count, note_depth, is_deep, error);
    set_rest(files);
    return result;
}

int data_resolve_augment(struct config *config, const struct data *data, struct error *error)
{
    const struct set_facts *stored = &data->schema.facts;
    const struct cluster *cluster = data->cluster;
    const bool looks = cluster->rank == 0 && stored->encoded && !config_has(config, "augment.bits");
    bool is_deep = false;

    if (stored->delivers)
        return 0;
    if (cluster_agree(cluster, looks ? look_for_depth(training_files(data), &is_deep, error) : 0,
                      error) < 0)
        return -1;
    is_deep = cluster_any(cluster, is_deep);
    return cluster_agree(
        cluster, augment_resolve(config, &stored->shape, stored->encoded, is_deep, error), error);
}
