/* A raster as its file has it, and what a file format provides. */
#ifndef STINT_DATA_RASTER_STORED_H
#define STINT_DATA_RASTER_STORED_H

#include "data/raster/geometry.h"

/* It owns its header and its values. */
struct stored_raster {
    struct raster_layout layout;
    void *header; /* what else the format needs to write a result */
    size_t header_size;

    int channels;
    enum number_type type;
    char order[5]; /* of the values: D, H, W and C, the slowest first */
    void *values;

    bool is_picture; /* one channel is grey, and three are red, green and blue */
    bool has_alpha;  /* as its last channel */
    bool alpha_may_be_data;
};

struct raster_request {
    const char *path;
    struct raster_hint hint;
    bool wants_values;
    bool is_mask;
};

/* Each fills a raster that starts as zeros with both orders DHWC, and that the caller frees even
 * after a failure. */
int picture_file_read(const struct raster_request *request, struct stored_raster *stored,
                      struct error *error);
int tiff_file_read(const struct raster_request *request, struct stored_raster *stored,
                   struct error *error);
int nifti_file_read(const struct raster_request *request, struct stored_raster *stored,
                    struct error *error);
int npy_file_read(const struct raster_request *request, struct stored_raster *stored,
                  struct error *error);

/* Each takes values in the layout's order. */
int png_file_write(const struct stored_raster *stored, struct file_draft *draft,
                   struct error *error);
int tiff_file_write(const struct stored_raster *stored, struct file_draft *draft,
                    struct error *error);
int nifti_file_write(const struct stored_raster *stored, struct file_draft *draft,
                     struct error *error);
int npy_file_write(const struct stored_raster *stored, struct file_draft *draft,
                   struct error *error);

/* Sets the sides and the channels, unless they are empty or past the limits. */
int stored_set_size(struct stored_raster *stored, const int64_t sides[3], int64_t channels,
                    const char *path, struct error *error);

size_t stored_count(const struct stored_raster *stored);

/* Makes room for the values, unless the file is too short for them even if each of its bytes stood
 * for `max_gain`. */
int stored_allocate(struct stored_raster *stored, const char *path, size_t max_gain,
                    struct error *error);

/* Reads the values, which follow in a stream, and what is left of the stream. */
struct stream;
int stored_read_values(struct stored_raster *stored, struct stream *stream, bool swapped,
                       struct error *error);

/* Writes `head` and then the values, gzipped if the file's name says so. */
int stored_write_values(const struct stored_raster *stored, const void *head, size_t head_size,
                        struct file_draft *draft, struct error *error);

/* Whether the values are upright and in the order D,H,W,C as they are. */
bool stored_is_plain(const struct stored_raster *stored);

/* These copy between the stored values and `plain` ones, which are upright and in the order
 * D,H,W,C. With more `channels` than are stored, each is a copy of the first. */
void stored_to_plain(const struct stored_raster *stored, int channels, void *plain);
void stored_from_plain(struct stored_raster *stored, const void *plain);

#endif
