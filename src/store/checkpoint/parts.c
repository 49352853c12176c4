/* Cuts, writes and finds parts. */
#include "store/checkpoint/parts.h"

#include "base/text.h"
#include "cluster/watchdog.h"
#include "store/checkpoint/part_name.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define UP "../"

enum {
    BLOCK_BYTES = 16 << 20
};

int parts_cut(struct parts *parts, const struct checkpoint_arrays *arrays, double limit,
              double part_bytes, struct error *error)
{
    const double part_floats = part_bytes / sizeof(float);

    *parts = (struct parts){0};
    if (stored_list(&parts->stored, arrays, error) < 0)
        return -1;
    for (size_t i = 0; i < parts->stored.count; i++)
        parts->floats += parts->stored.items[i].tensor->count;
    if ((double)(parts->floats * sizeof(float)) <= limit)
        return 0;

    struct checkpoint_part *part = NULL;
    for (size_t i = 0; i < parts->stored.count; i++) {
        const struct stored_tensor *stored = &parts->stored.items[i];

        if (!part || (double)(part->floats + stored->tensor->count) > part_floats) {
            if (memory_reserve(&parts->items, &parts->capacity, parts->count + 1, sizeof *part,
                               error) < 0)
                return -1;
            part = &parts->items[parts->count++];
            *part = (struct checkpoint_part){.tensors = stored};
        }
        part->count++;
        part->floats += stored->tensor->count;
    }
    return 0;
}

void parts_release(struct parts *parts)
{
    free(parts->stored.items);
    free(parts->items);
    *parts = (struct parts){0};
}

int part_finish(const struct checkpoint_part *part, float *values, struct checksums *checksums,
                struct error *error)
{
    *checksums = (struct checksums){0};
    for (size_t i = 0; i < part->count; i++) {
        const struct stored_tensor *stored = &part->tensors[i];
        float *filter =
            memory_allocate(stored_filter_floats(stored->tensor), sizeof *filter, error);

        if (!filter)
            return -1;
        stored_to_pytorch(stored->tensor, values, stored->tensor->count, filter);
        free(filter);
        checksums_add(checksums, stored->name, &stored->shape, values);
        values += stored->tensor->count;
        watchdog_progress();
    }
    return 0;
}

static int write_values(struct file_draft *draft, struct h5_outline *outline,
                        const struct checkpoint_part *part, const float *values,
                        struct error *error)
{
    const size_t bytes = part->floats * sizeof *values;
    uint64_t end = H5_FRONT_BYTES;

    for (size_t done = 0; done < bytes; done += BLOCK_BYTES) {
        watchdog_progress();
        if (file_draft_write(draft, end + done, (const char *)values + done,
                             MIN_OF(bytes - done, BLOCK_BYTES), error) < 0)
            return -1;
    }
    for (size_t i = 0; i < part->count; i++) {
        h5_outline_dataset(outline, part->tensors[i].name, &part->tensors[i].shape, end);
        end += h5_shape_bytes(&part->tensors[i].shape);
    }
    return h5_outline_finish(outline, draft, end, error);
}

/* Where the numbered checkpoints have been sent to another file system, the parts follow them. */
static int make_folder(const char *run, struct error *error)
{
    static const char beside[] = CHECKPOINTS_FOLDER "/" PARTS_FOLDER;
    struct path parts;
    struct path other;
    struct stat status;

    if (path_format(&parts, error, "%s/" PARTS_FOLDER, run) < 0 ||
        path_format(&other, error, "%s/%s", run, beside) < 0)
        return -1;
    if (file_exists(parts.text) || lstat(path_folder(other.text).text, &status) != 0 ||
        !S_ISLNK(status.st_mode))
        return file_make_folder(parts.text, error);

    if (file_make_folder(other.text, error) < 0)
        return -1;
    if (symlink(beside, parts.text) != 0 && errno != EEXIST)
        return error_failure(error, "cannot make %s: %m", parts.text);
    return 0;
}

int part_write(const char *run, int64_t step, const struct checkpoint_part *part,
               const float *values, const struct checksums *checksums, struct error *error)
{
    struct file_draft draft;
    struct path path;

    if (path_format(&path, error, "%s/" PARTS_FOLDER "/" PART_NAME, run, step,
                    checksums->whole.low) < 0 ||
        make_folder(run, error) < 0)
        return -1;

    struct h5_outline *outline = h5_outline_create(PART_FORMAT, PART_VERSION, error);
    int result = outline ? file_draft_begin(&draft, path.text, error) : -1;

    if (result == 0)
        result = file_draft_end(&draft, write_values(&draft, outline, part, values, error), error);
    h5_outline_destroy(outline);
    return result;
}

/* One index lies both among the numbered checkpoints and, as last.h5, in the run's folder. So it
 * names each part by its way from either, and HDF5 passes over the one that leads nowhere. */
void part_index(struct h5_outline *outline, int64_t step, const struct checkpoint_part *part,
                const struct checksums *checksums)
{
    char way[PART_NAME_BYTES];

    snprintf(way, sizeof way, UP PART_WAY PART_NAME, step, checksums->whole.low);
    for (size_t i = 0; i < part->count; i++)
        h5_outline_virtual(outline, part->tensors[i].name, &part->tensors[i].shape,
                           (const char *[]){way + strlen(UP), way, NULL});
}

bool part_has_checksum(const char *path, struct checksum checksum)
{
    char ending[PART_NAME_BYTES];

    snprintf(ending, sizeof ending, PART_ENDING, checksum.low);
    return text_ends_with(path, ending);
}

/* Returns 1 if the dataset is virtual and its part is there, 0 if it is not virtual, or -1. */
static int find_part(hid_t creation, const char *path, struct path *holder, struct error *error)
{
    char way[PART_NAME_BYTES] = "";
    struct path real;
    size_t count = 0;

    if (H5Pget_layout(creation) != H5D_VIRTUAL)
        return 0;
    if (!realpath(path, real.text))
        return error_input(error, "%s: %m", path);

    /* A symbolic link to an index may lie anywhere, and UP does not lead back through a link. */
    const struct path starts[] = {path_folder(path), path_folder(real.text),
                                  path_folder(path_folder(path).text)};

    H5Pget_virtual_count(creation, &count);
    for (size_t i = 0; i < COUNT_OF(starts) * count; i++) {
        H5Pget_virtual_filename(creation, i % count, way, sizeof way - 1);
        if (path_format(holder, error, "%s/%s", starts[i / count].text, way) < 0)
            return -1;
        if (access(holder->text, R_OK) == 0)
            return 1;
        /* That is no damage, and must not cost the checkpoint. */
        if (errno != ENOENT && errno != ENOTDIR)
            return error_failure(error, "cannot read %s: %m", holder->text);
    }
    return error_input(
        error,
        "%s lacks its part %s: a checkpoint this large keeps its tensors in the run's " PARTS_FOLDER
        "/; keep or copy the run's whole folder, or the one file that 'stint export' makes of it",
        path, path_name(way));
}

/* H5Sextent_equal() also compares the limits to growth, which h5repack adds. */
bool datasets_have_one_shape(hid_t first, hid_t second)
{
    hsize_t extents[2][H5S_MAX_RANK] = {0};
    int ranks[2];

    for (int side = 0; side < 2; side++) {
        const hid_t space = H5Dget_space(side == 0 ? first : second);

        ranks[side] = H5Sget_simple_extent_dims(space, extents[side], NULL);
        h5_close(space);
    }
    return ranks[0] == ranks[1] && memcmp(extents[0], extents[1], sizeof extents[0]) == 0;
}

static hid_t open_in_part(const char *path, const char *name, hid_t expected, struct error *error)
{
    const hid_t file = h5_open_format(path, PART_FORMAT, PART_VERSION, error);

    if (file < 0)
        return -1;

    const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    h5_close(file);
    if (dataset >= 0 && datasets_have_one_shape(dataset, expected))
        return dataset;
    h5_close(dataset);
    return error_input(error, "%s is damaged: '/%s' is missing or has another shape", path, name);
}

hid_t parts_open_dataset(hid_t file, const char *path, const char *name, struct path *holder,
                         struct error *error)
{
    const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    struct path part = {""};

    if (dataset < 0)
        return error_input(error, "%s: '/%s' is missing or damaged", path, name);

    const hid_t creation = H5Dget_create_plist(dataset);
    const int found = find_part(creation, path, &part, error);

    h5_close(creation);
    if (holder)
        *holder = part;
    if (found == 0)
        return dataset;

    const hid_t source = found > 0 ? open_in_part(part.text, name, dataset, error) : -1;
    h5_close(dataset);
    return source;
}
