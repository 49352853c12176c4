/* The config keys for sets with axes, and what they say. */
#ifndef STINT_DATA_DENSE_SETTINGS_H
#define STINT_DATA_DENSE_SETTINGS_H

#include "config/config.h"
#include "data/dense/region.h"

extern const struct config_key dense_keys[];

/* How a series is cut, in steps along T. All zeros is no cutting. */
struct series_window {
    int input;
    int target;
    int lead; /* from the input's last step to the target's first */
    int stride;
};

struct dense_settings {
    uint64_t seed;
    struct series_window window;
    bool by_sample;     /* each sample is standardised by itself */
    bool fills_missing; /* inputs, with the mean */
    double ignored;     /* the label of loss.ignore_index, or NaN */

    double foreground;
    bool flips[SPATIAL_AXES];
    bool turns;
    double zoom[2];
    double brightness;
    double contrast;
    double noise;
};

/* `config` may be NULL, for the defaults. */
int dense_settings_read(struct dense_settings *settings, const struct config *config,
                        struct error *error);

/* Refuses the keys for pictures, and those for axes of space that the samples lack. */
int dense_settings_check(const struct config *config, int spatial_rank, struct error *error);

/* For a run whose sets have no axes. */
int dense_settings_refuse(const struct config *config, struct error *error);

double dense_settings_overlap(const struct config *config);

#endif
