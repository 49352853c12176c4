/* PNG, JPEG, TIFF, NIfTI and NumPy files, as images and as masks. */
#include "support.h"

#include "data/raster/geometry.h"

#include <string.h>

enum {
    MAX_VALUES = 1 << 20
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *path = fuzz_file(bytes, size);
    struct raster described;
    struct raster_layout layout;
    struct error error;

    if (raster_describe(&described, path, NULL, &error) < 0) {
        fuzz_check_refusal(&error);
        return 0;
    }
    fuzz_require(geometry_layout(described.geometry, &layout));

    const bool is_small = raster_voxels(&described) * described.channels <= MAX_VALUES;
    for (int as_mask = 0; is_small && as_mask <= 1; as_mask++) {
        struct raster raster;

        if ((as_mask ? raster_read_mask : raster_read)(&raster, path, NULL, &error) < 0) {
            fuzz_check_refusal(&error);
            continue;
        }
        fuzz_require(raster.type == described.type);
        fuzz_require(memcmp(raster.sides, described.sides, sizeof raster.sides) == 0);
        fuzz_require(as_mask || raster.channels == described.channels);
        memset(raster.values, 0,
               (size_t)(raster_voxels(&raster) * raster.channels) * number_bytes(raster.type));
        raster_clear(&raster);
    }
    raster_clear(&described);
    return 0;
}
