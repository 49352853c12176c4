/* Writing: a result goes into a file like the one that its input came from. */
#include "data/raster/raster.h"

#include "base/memory.h"
#include "data/raster/labels.h"
#include "data/raster/stored.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *ending;
    int (*write)(const struct stored_raster *, struct file_draft *, struct error *);
} writers[] = {
    [RASTER_PNG] = {".png", png_file_write},
    [RASTER_TIFF] = {".tif", tiff_file_write},
    [RASTER_NIFTI] = {".nii.gz", nifti_file_write},
    [RASTER_NPY] = {".npy", npy_file_write},
};

static enum raster_format format_for(const struct stored_raster *stored)
{
    const enum raster_format own = stored->layout.format;

    if (own != RASTER_PNG && own != RASTER_JPEG)
        return own;
    return stored->type == NUMBER_U8 || stored->type == NUMBER_U16 ? RASTER_PNG : RASTER_TIFF;
}

const char *raster_lacking_ending(struct raster_geometry geometry, const char *path, bool of_labels)
{
    struct stored_raster stored = {.type = of_labels ? NUMBER_U16 : NUMBER_F32};
    size_t stem;

    if (!geometry_layout(geometry, &stored.layout) ||
        raster_format_of_name(path, &stem) == format_for(&stored))
        return NULL;
    return writers[format_for(&stored)].ending;
}

static int write_file(const struct stored_raster *stored, const char *path, struct path *written,
                      struct error *error)
{
    const enum raster_format format = format_for(stored);
    struct file_draft draft;
    struct path named;
    size_t stem;

    const bool suits = raster_format_of_name(path, &stem) == format;
    if (path_format(&named, error, "%.*s%s", (int)stem, path,
                    suits ? path + stem : writers[format].ending) < 0 ||
        file_make_folder(path_folder(path).text, error) < 0 ||
        file_draft_begin(&draft, named.text, error) < 0)
        return -1;
    if (written)
        *written = named;
    return file_draft_end(&draft, writers[format].write(stored, &draft, error), error);
}

static int prepare(struct stored_raster *stored, struct raster_geometry geometry, int channels,
                   const char *path, struct error *error)
{
    *stored = (struct stored_raster){.channels = channels};
    if (!geometry_layout(geometry, &stored->layout))
        return error_input(error, "cannot write %s: its input's geometry is damaged; pack it again",
                           path);
    if (channels > RASTER_MAX_CHANNELS)
        return error_input(error, "cannot write %s: it would have %d channels, and the limit is %d",
                           path, channels, RASTER_MAX_CHANNELS);

    memcpy(stored->order, stored->layout.order, sizeof stored->layout.order);
    stored->header = geometry.bytes + sizeof stored->layout;
    stored->header_size = geometry.size - sizeof stored->layout;
    return 0;
}

static int write_plain(struct stored_raster *stored, const void *plain, const char *path,
                       struct path *written, struct error *error)
{
    stored->values = (void *)plain;
    if (stored_is_plain(stored))
        return write_file(stored, path, written, error);

    stored->values = memory_allocate(stored_count(stored), number_bytes(stored->type), error);
    if (!stored->values)
        return -1;
    stored_from_plain(stored, plain);

    const int result = write_file(stored, path, written, error);
    free(stored->values);
    return result;
}

int raster_write_labels(struct raster_geometry geometry, const char *path, const int32_t *labels,
                        struct path *written, struct error *error)
{
    struct stored_raster stored;

    if (prepare(&stored, geometry, 1, path, error) < 0)
        return -1;

    void *narrow = labels_narrow(labels, stored_count(&stored), &stored.type, error);
    const int result = narrow ? write_plain(&stored, narrow, path, written, error) : -1;

    free(narrow);
    return result;
}

int raster_write_floats(struct raster_geometry geometry, const char *path, const float *values,
                        int channels, struct path *written, struct error *error)
{
    struct stored_raster stored;

    if (prepare(&stored, geometry, channels, path, error) < 0)
        return -1;
    stored.type = NUMBER_F32;
    return write_plain(&stored, values, path, written, error);
}
