/* Reads each sample of a folder of rasters and writes it as a result, as stint predict does:
 * copy_raster labels|floats FROM TO [RANK CHANNELS]. Prints each file that it wrote. */
#include "base/memory.h"
#include "data/raster/folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int write_result(const struct raster *raster, bool as_labels, const char *path,
                        struct path *written, struct error *error)
{
    const size_t voxels = (size_t)raster_voxels(raster);
    const size_t count = voxels * (size_t)raster->channels;
    float *floats = memory_allocate(count, sizeof *floats, error);
    int32_t *labels = memory_allocate(voxels, sizeof *labels, error);
    int result = -1;

    if (floats && labels) {
        number_convert(&(struct number_format){.type = raster->type}, raster->values, count,
                       NUMBER_F32, floats);
        for (size_t i = 0; as_labels && i < voxels; i++)
            labels[i] = (int32_t)floats[i * (size_t)raster->channels];
        result = as_labels ? raster_write_labels(raster->geometry, path, labels, written, error)
                           : raster_write_floats(raster->geometry, path, floats, raster->channels,
                                                 written, error);
    }
    free(floats);
    free(labels);
    return result;
}

int main(int argc, char **argv)
{
    struct raster_hint hint = {0};
    struct raster_folder folder;
    struct error error;

    if (argc != 4 && argc != 6)
        return STINT_BAD_INPUT;
    if (argc == 6)
        hint = (struct raster_hint){(int)strtol(argv[4], NULL, 10), (int)strtol(argv[5], NULL, 10)};

    int result = raster_folder_list(&folder, argv[2], &error);
    if (result == 0 && hint.channels > 0)
        result = raster_folder_join_channels(&folder, hint.channels, &error);

    for (size_t i = 0; result >= 0 && i < folder.names.count; i++) {
        struct raster raster;
        struct path path;
        struct path written;

        if (raster_folder_read(&folder, i, &hint, &raster, &error) < 0 ||
            path_format(&path, &error, "%s/%s", argv[3], folder.names.items[i]) < 0 ||
            write_result(&raster, strcmp(argv[1], "labels") == 0, path.text, &written, &error) < 0)
            result = -1;
        else
            puts(written.text);
        raster_clear(&raster);
    }
    raster_folder_clear(&folder);
    if (result < 0)
        fprintf(stderr, "stint: %s\n", error.message);
    return result < 0 ? (int)error.status : 0;
}
