#include "data/pack/verify.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/pack/checksum.h"
#include "data/pack/pair_shard.h"
#include "data/pack/shard_builder.h"
#include "data/read/listing.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_NAMED_BYTES = 3000 /* of a message, after which damaged files are only counted */
};

static const char *const DATASETS[] = {"x",      "encoded",    "offsets",     "y",
                                       "names",  "group",      "class_names", "columns",
                                       "tokens", "characters", SHARD_TABLE};

static int verify_file(hid_t file, const char *path, struct error *error)
{
    if (H5Aexists(file, "shard") == 0 || H5Aexists(file, "format") == 0)
        return 0;

    char *format = h5_get_text(file, "format", error);
    char *target = h5_get_text(file, "target", error);
    enum target_kind kind;
    const bool sound = format && target && strcmp(format, SHARD_FORMAT) == 0 &&
                       target_kind_from_name(target, &kind);

    free(format);
    free(target);
    if (!sound)
        return error_input(error, "%s: its attributes are damaged", path);

    int result = H5Aexists(file, "target_axes") != 0 ? pair_shard_verify(file, error) : 0;
    for (size_t i = 0; result == 0 && i < COUNT_OF(DATASETS); i++) {
        if (H5Lexists(file, DATASETS[i], H5P_DEFAULT) != 0)
            result = checksum_verify(file, DATASETS[i], error);
    }
    if (result < 0)
        error_prepend(error, "%s: ", path);
    return result < 0 ? -1 : 1;
}

/* Returns 1 for a sound shard, 0 for another HDF5 file, or -1. */
static int verify_path(const char *path, struct error *error)
{
    h5_lock();
    const hid_t file = h5_open(path, error);
    const int result = file < 0 ? -1 : verify_file(file, path, error);

    h5_close(file);
    h5_unlock();
    return result;
}

int64_t verify_shards(const char *path, struct error *error)
{
    struct listing listing;
    int64_t sound = 0;
    int64_t damaged = 0;

    if (listing_make(&listing, path, "data.train", error) < 0) {
        listing_release(&listing);
        return -1;
    }

    error_describe(error, STINT_BAD_INPUT, "%s", "");
    for (size_t i = 0; i < listing.count; i++) {
        struct error fault;
        const int result = verify_path(listing.paths[i], &fault);

        sound += result > 0;
        damaged += result < 0;
        if (result < 0 && listing.count == 1)
            *error = fault;
        else if (result < 0 && strlen(error->message) < MAX_NAMED_BYTES)
            error_append(error, "\n  %s", fault.message);
    }

    if (damaged > 0 && listing.count > 1)
        error_prepend(error, "%s: %s of %s files %s damaged; copy %s again, or pack anew:", path,
                      text_count(damaged).text, text_count((int64_t)listing.count).text,
                      damaged == 1 ? "is" : "are", damaged == 1 ? "it" : "them");
    listing_release(&listing);
    return damaged > 0 ? -1 : sound;
}
