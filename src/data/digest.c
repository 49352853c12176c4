/* Digests of every sample of a run's files, and the receipts that spare a resumed run the reading.
 */
#include "data/pass.h"

#include "data/data.h"
#include "data/dense/notes.h"
#include "data/keys.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

static bool has_digest(const struct data *data, int set, enum data_print print)
{
    return data_is_printed(data, set, print) && !set_given(data->sets[set].files)->source;
}

bool data_verifies(const struct data *data)
{
    return keys_allow(data->config, "data.verify");
}

uint64_t data_digest(const struct data *data, enum data_print print)
{
    return data->digests[print];
}

int data_take_digest(struct data *data, enum data_print print, struct moments *const *moments,
                     bool is_first, struct error *error)
{
    uint64_t whole = 0;

    for (int set = 0; set < data->set_count; set++) {
        struct pass_request request = {set, is_first && set != DATA_TRAIN, {NULL}};
        uint64_t digest;

        if (!data_is_printed(data, set, print) || !(is_first || has_digest(data, set, print)))
            continue;
        if (moments)
            memcpy(request.moments, moments, sizeof request.moments);
        if (pass_run(data, &request, &digest, error) < 0)
            return -1;
        if (has_digest(data, set, print))
            whole = XXH3_64bits_withSeed(&digest, sizeof digest, whole) | 1;
    }
    data->digests[print] = whole;
    return 0;
}

uint64_t data_receipt(const struct data *data, enum data_print print, uint64_t digest)
{
    uint64_t receipt = digest;
    bool is_large = false;

    for (int set = 0; set < data->set_count; set++) {
        if (!has_digest(data, set, print))
            continue;

        const uint64_t stamp = set_stamp(data->sets[set].files);
        if (stamp == 0)
            return 0;
        receipt = XXH3_64bits_withSeed(&stamp, sizeof stamp, receipt);
        is_large |= set_facts(data->sets[set].files)->input_bytes > SET_SMALL_BYTES;
    }
    return is_large && digest != 0 ? receipt : 0;
}

int data_keep_notes(const struct data *data, const char *folder, struct error *error)
{
    for (int set = 0; data->schema.facts.has_axes && set < data->set_count; set++) {
        if ((set == DATA_TRAIN || data->sets[set].portion == PORTION_OWN) &&
            notes_keep(data->sets[set].files, folder, error) < 0)
            return -1;
    }
    return 0;
}

int data_verify(struct data *data, enum data_print print, uint64_t was, bool has_receipt,
                const char *task, struct error *error)
{
    bool has_files = false;

    for (int set = 0; set < data->set_count; set++)
        has_files |= has_digest(data, set, print);
    if (!data_verifies(data) || !has_files || data->digests[print] != 0)
        return 0;

    if (cluster_any(data->cluster, has_receipt))
        data->digests[print] = was;
    else if (data_take_digest(data, print, NULL, was == 0, error) < 0)
        return -1;
    if (was == 0 || data->digests[print] == was)
        return 0;

    error_describe(error, STINT_BAD_INPUT,
                   "the digest of all its samples was %016" PRIx64 " and is now %016" PRIx64, was,
                   data->digests[print]);
    return data_refuse_change(data, print, task, error);
}
