/* Sample predictions: a few fixed samples of a run's sets, each with its true label and with what
 * the model made of it at a recent validation. The file is replaced whole, so it can be read at any
 * time. docs/formats.md gives its layout. */
#ifndef STINT_STORE_RUN_SAMPLES_H
#define STINT_STORE_RUN_SAMPLES_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FOLDER_SAMPLES "samples.h5"

enum {
    MAX_SHOWN_SAMPLES = 64, /* on one sheet; a run keeps 16 unless it is told otherwise */
    SAMPLES_MAX_SIDE = 96,  /* of a thumbnail or a panel, in pixels */
    SAMPLES_PANELS = 3,
    SAMPLES_PANEL_GAP = 2
};

/* Labels are users' text, in UTF-8: a class's name or number, "cat, dog" or "none" for a set of
 * labels, and "151.3" or "0.25, 7" for real values, in the targets' own units. */
struct sample_prediction {
    int64_t index; /* in its set */
    char *name;    /* such as a picture's file; "" if it has none */
    char *truth;
    char *predicted;

    /* Of the predicted class; for a set of labels, of the least certain decision. Real values have
     * NaN here, and are never wrong. */
    double probability;
    bool wrong;
};

/* The samples of one set. */
struct sample_sheet {
    char *name; /* "train" or "val"; with tasks "TASK.train" or "TASK.val" */
    struct sample_prediction *predictions;
    size_t count;

    /* Thumbnails, as count,H,W,C bytes with 1 or 3 channels. NULL and zeros for rows of a table. */
    uint8_t *pixels;
    int height;
    int width;
    int channels;

    /* Of masks and fields: each picture is input, truth and prediction side by side, `truth` is
     * empty, and `predicted` is a score. */
    bool has_panels;
};

/* A zeroed one is empty. It owns all that it points to. */
struct samples {
    int64_t step; /* after which the predictions were made */
    struct sample_sheet *sheets;
    size_t count;
};

int samples_write(const struct samples *samples, const char *path, struct error *error);

/* Fills empty samples, in the order of the sheets' names. The caller clears them even after a
 * failure. A file that does not exist gives no sheets. */
int samples_read(struct samples *samples, const char *path, struct error *error);

void samples_clear(struct samples *samples);

#endif
