#include "data/raster/geometry.h"

#include "base/memory.h"
#include "data/image/orientation.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

/* In voxels. Headers round to float32, and programs convert between quaternions and matrices. */
static const double MAX_OFFSET = 0.1;

_Static_assert(sizeof(struct raster_layout) == 128, "stored layouts must stay readable");

int geometry_make(struct raster_geometry *geometry, const struct raster_layout *layout,
                  const void *header, size_t header_size, struct error *error)
{
    geometry->size = sizeof *layout + header_size;
    geometry->bytes = memory_allocate(geometry->size, 1, error);
    if (!geometry->bytes)
        return -1;

    memcpy(geometry->bytes, layout, sizeof *layout);
    if (header_size > 0)
        memcpy(geometry->bytes + sizeof *layout, header, header_size);
    return 0;
}

bool geometry_layout(struct raster_geometry geometry, struct raster_layout *layout)
{
    double voxels = 1;

    if (geometry.size < sizeof *layout)
        return false;
    memcpy(layout, geometry.bytes, sizeof *layout);

    for (int axis = 0; axis < 3; axis++)
        voxels *= (double)MAX_OF(layout->sides[axis], 0);
    for (int axis = 0; axis < 4; axis++) {
        if (!memchr(layout->order, "DHWC"[axis], sizeof layout->order))
            return false;
    }
    return layout->format >= RASTER_PNG && layout->format <= RASTER_NPY && layout->rank >= 1 &&
           layout->rank <= 3 && layout->orientation <= 8 && voxels >= 1 &&
           voxels <= RASTER_MAX_VALUES;
}

void layout_upright_sides(const struct raster_layout *layout, int64_t sides[3])
{
    const bool transposed = orientation_of(layout->orientation).transpose;

    sides[0] = layout->sides[0];
    sides[1] = layout->sides[transposed ? 2 : 1];
    sides[2] = layout->sides[transposed ? 1 : 2];
}

/* The shortest step in the world from a voxel to the next; infinite if there is no affine. */
static double spacing_of(const struct raster_layout *layout)
{
    double least = INFINITY;

    for (int axis = 0; axis < 3; axis++) {
        const double step =
            hypot(hypot(layout->affine[0][axis], layout->affine[1][axis]), layout->affine[2][axis]);

        least = step > 0 ? fmin(least, step) : least;
    }
    return least;
}

/* How far apart the two put a corner at most, in voxels. */
static double offset_between(const struct raster_layout *first, const struct raster_layout *second)
{
    double most = 0;

    if (first->format != second->format || isinf(spacing_of(first)) || isinf(spacing_of(second)))
        return 0;

    for (int corner = 0; corner < 8; corner++) {
        double distance = 0;

        for (int row = 0; row < 3; row++) {
            double along = first->affine[row][3] - second->affine[row][3];

            for (int axis = 0; axis < 3; axis++)
                along += (first->affine[row][axis] - second->affine[row][axis]) *
                         (double)((corner >> axis & 1) * (first->sides[2 - axis] - 1));
            distance = hypot(distance, along);
        }
        most = fmax(most, distance);
    }
    return most / spacing_of(first);
}

static void append_size(const struct raster *raster, const char *path, struct error *error)
{
    error_append(error, "%s is ", path);
    for (int axis = 3 - raster->rank; axis < 3; axis++)
        error_append(error, "%" PRId64 "%s", raster->sides[axis], axis < 2 ? " x " : "");
}

int raster_check_aligned(const struct raster *first, const char *first_path,
                         const struct raster *second, const char *second_path, struct error *error)
{
    struct raster_layout layouts[2];

    if (memcmp(first->sides, second->sides, sizeof first->sides) != 0) {
        error_describe(error, STINT_BAD_INPUT, "%s", "");
        append_size(first, first_path, error);
        error_append(error, ", but ");
        append_size(second, second_path, error);
        error_append(error, "; they must have the same size");
        return -1;
    }
    if (!geometry_layout(first->geometry, &layouts[0]) ||
        !geometry_layout(second->geometry, &layouts[1]))
        return error_failure(error, "%s or %s has no geometry", first_path, second_path);

    const double offset = offset_between(&layouts[0], &layouts[1]);
    if (offset <= MAX_OFFSET)
        return 0;
    return error_input(error,
                       "%s and %s differ in geometry: their affines (origin, spacing and "
                       "direction) put a corner %.3g voxels apart; resample one onto the other's "
                       "grid or, if the voxels do match, save both with the same affine",
                       first_path, second_path, offset);
}

enum raster_format raster_format_of_name(const char *name, size_t *stem)
{
    static const struct {
        const char *ending;
        enum raster_format format;
    } endings[] = {
        {".png", RASTER_PNG},      {".jpg", RASTER_JPEG},      {".jpeg", RASTER_JPEG},
        {".ome.tif", RASTER_TIFF}, {".ome.tiff", RASTER_TIFF}, {".tif", RASTER_TIFF},
        {".tiff", RASTER_TIFF},    {".nii", RASTER_NIFTI},     {".nii.gz", RASTER_NIFTI},
        {".npy", RASTER_NPY},      {".npy.gz", RASTER_NPY},
    };
    const size_t length = strlen(name);

    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        *stem = length - MIN_OF(strlen(endings[i].ending), length);
        if (strcasecmp(name + *stem, endings[i].ending) == 0)
            return endings[i].format;
    }
    *stem = length;
    return 0;
}
