/* Reads, checks and perhaps shrinks picture files, a batch at a time and in parallel. */
#ifndef STINT_DATA_PACK_PICTURES_H
#define STINT_DATA_PACK_PICTURES_H

#include "data/image/image.h"
#include "data/pack/source.h"

struct checked_picture {
    uint8_t *bytes; /* NULL if the file is no picture, or a damaged one */
    size_t size;
    struct image_facts facts;
    struct error fault; /* then why, with the file's path */
};

struct pictures;

/* `files` are paths from `root`. All three outlive the result. */
struct pictures *pictures_create(const char *root, const struct name_list *files,
                                 const struct source_options *options, struct error *error);
void pictures_destroy(struct pictures *pictures);

/* Valid until the next call, which must not go back. Fails only for want of memory. */
const struct checked_picture *pictures_get(struct pictures *pictures, size_t index,
                                           struct error *error);

/* One file, on this thread. The caller frees the bytes. */
void pictures_load(const char *root, const char *name, const struct source_options *options,
                   struct image_workspace *workspace, struct checked_picture *picture);

/* Looks at a file's first bytes only, or at a TIFF's header. */
bool pictures_recognise(const char *root, const char *name);

#endif
