/* Checkpoints: the whole state of a run at one step, as one HDF5 file, or as an index and its
 * parts.
 *
 * A checkpoint holds nothing that depends on ranks, time or place, so two runs with the same bits
 * write the same file. One that cannot be read, or fails its checksum, is bad input. */
#ifndef STINT_STORE_CHECKPOINT_CHECKPOINT_H
#define STINT_STORE_CHECKPOINT_CHECKPOINT_H

#include "base/file.h"
#include "data/data.h"
#include "store/checkpoint/arrays.h"
#include "store/checkpoint/checksum.h"
#include "store/checkpoint/extras.h"
#include "store/checkpoint/header.h"

struct parts;

struct checkpoint_contents {
    struct checkpoint_header header;
    struct checkpoint_arrays arrays;
    struct extras extras;
    struct extras texts; /* attributes of the root: "config", of the keys that touch the numbers */

    /* For an index, in place of the arrays' values: its parts, which are on disk. Else NULL. */
    const struct parts *parts;
    const struct checksums *part_checksums;
};

/* Fills in the header's digest. It copies two tensors at a time at most, and does not call HDF5. */
int checkpoint_write(const char *path, struct checkpoint_contents *contents, struct error *error);

/* Does not look at the arrays. */
int checkpoint_read_header(const char *path, struct checkpoint_header *header, struct error *error);

struct checkpoint_summary {
    struct checkpoint_header header;
    int64_t version; /* of the file's format */
    char *config;    /* as that version wrote it; the caller frees it */
    int64_t model_tensors;
    int64_t model_values;
};

/* Fills in the header, the version and the config, and does not look at the arrays. */
int checkpoint_peek(const char *path, struct checkpoint_summary *summary, struct error *error);

/* Reads the whole file and any parts in bounded memory, and verifies its checksum. */
int checkpoint_describe(const char *path, struct checkpoint_summary *summary, struct error *error);

/* A checkpoint that has been verified. Its path may come to name another, as last.h5's does. */
struct checkpoint_identity {
    struct path path;
    int64_t step;
    char checksum[CHECKSUM_TEXT_BYTES]; /* as its attribute has it */
};

/* Hold the HDF5 lock. */
int checkpoint_identify(hid_t file, const char *path, struct checkpoint_identity *identity,
                        struct error *error);

/* What to keep of a checkpoint while it is being read. */
struct checkpoint_target {
    struct checkpoint_arrays arrays;

    /* Each dataset that is no tensor of a vector. The caller releases them in any case. */
    struct extras extras;

    /* Names a tensor that is missing or has another shape, which is no damage; else empty. */
    char misfit[4 * NAME_BYTES];

    struct checkpoint_identity identity;
};

/* checkpoint_describe(), which in the same pass fills `target`, unless that is NULL. */
int checkpoint_load(const char *path, struct checkpoint_target *target,
                    struct checkpoint_summary *summary, struct error *error);

/* Whether the file says that it is a checkpoint, damaged or not, and perhaps of a version that is
 * newer than this program's. */
bool checkpoint_is_one(const char *path, bool *newer);

#endif
