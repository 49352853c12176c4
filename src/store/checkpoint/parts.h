/* A large checkpoint's parts: HDF5 files that hold its tensors, so that many ranks can write them
 * at once. The checkpoint's own file is then an index, whose virtual datasets name the parts.
 *
 * The model alone decides where the cuts are. A part holds whole tensors, so a checkpoint has the
 * same digest and checksum in parts as in one file. It is named by its step and its contents, so no
 * write ever changes a part that an index names. */
#ifndef STINT_STORE_CHECKPOINT_PARTS_H
#define STINT_STORE_CHECKPOINT_PARTS_H

#include "base/file.h"
#include "base/h5.h"
#include "store/checkpoint/checksum.h"
#include "store/checkpoint/stored.h"

/* In a run's folder. */
#define CHECKPOINTS_FOLDER "checkpoints"
#define PARTS_FOLDER "parts" /* apart from those, which users delete to save room */

/* Its values are those of its tensors, end to end. */
struct checkpoint_part {
    const struct stored_tensor *tensors;
    size_t count;
    size_t floats;
};

struct parts {
    struct stored_list stored;
    struct checkpoint_part *items; /* none if the checkpoint is one file */
    size_t count;
    size_t capacity;
    size_t floats;
};

/* Cuts tensors of more than `limit` bytes in all into parts of up to `part_bytes`, or of one
 * larger tensor. Release them even after a failure. */
int parts_cut(struct parts *parts, const struct checkpoint_arrays *arrays, double limit,
              double part_bytes, struct error *error);
void parts_release(struct parts *parts);

/* Puts the values in PyTorch's order, in place, and hashes them. */
int part_finish(const struct checkpoint_part *part, float *values, struct checksums *checksums,
                struct error *error);

/* Writes what part_finish() has left into the run's folder, without HDF5. */
int part_write(const char *run, int64_t step, const struct checkpoint_part *part,
               const float *values, const struct checksums *checksums, struct error *error);

/* Adds the part's tensors to the outline of an index. */
void part_index(struct h5_outline *outline, int64_t step, const struct checkpoint_part *part,
                const struct checksums *checksums);

/* Whether the part at that path is named for these contents. */
bool part_has_checksum(const char *path, struct checksum checksum);

/* Opens a dataset of the checkpoint at `path`, where its values are: in that file, or in a part.
 * Never read a virtual dataset itself, since HDF5 makes up the values of a part that is missing.
 * `holder`, unless NULL, gets the part's path, or "". Hold the HDF5 lock. */
hid_t parts_open_dataset(hid_t file, const char *path, const char *name, struct path *holder,
                         struct error *error);

bool datasets_have_one_shape(hid_t first, hid_t second);

/* Removes the run's parts that no checkpoint in its folder or among its numbered ones names,
 * without HDF5. No rank may be writing any, or have written some that still await their index. */
int parts_sweep(const char *run, struct error *error);

#endif
