/* The samples in a folder of raster files. A sample is one file or, as in nnU-Net, a file for each
 * channel: case_0000.nii.gz, case_0001.nii.gz and so on. */
#ifndef STINT_DATA_RASTER_FOLDER_H
#define STINT_DATA_RASTER_FOLDER_H

#include "data/names.h"
#include "data/raster/raster.h"

/* Paths are from `root`, which outlives it. */
struct raster_folder {
    const char *root;
    struct name_list names; /* of the samples; case.nii.gz for one of several files */
    struct name_list files; /* those of each sample in turn */
    int files_each;
};

/* Lists the files at any depth that have a raster's ending, in an order that does not depend on the
 * file system. What is hidden, or an operating system's litter, is left out. It is an error if none
 * is left, or if two differ only in their endings. Each file is a sample. */
int raster_folder_list(struct raster_folder *folder, const char *root, struct error *error);

/* Makes one sample of the files of each case, if their names are numbered as channels are and they
 * have `channels` together, or with 0 however many. Returns 1 if so, 0 if not, or -1. */
int raster_folder_join_channels(struct raster_folder *folder, int channels, struct error *error);

/* As raster_read() and raster_describe(), for a sample. */
int raster_folder_read(const struct raster_folder *folder, size_t sample,
                       const struct raster_hint *hint, struct raster *raster, struct error *error);
int raster_folder_describe(const struct raster_folder *folder, size_t sample,
                           const struct raster_hint *hint, struct raster *raster,
                           struct error *error);

/* Also after a failure. */
void raster_folder_clear(struct raster_folder *folder);

#endif
