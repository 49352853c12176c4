/* Where a set's samples lie and how to read them, as the user says it. */
#ifndef STINT_DATA_SET_OPTIONS_H
#define STINT_DATA_SET_OPTIONS_H

#include "backend/op.h"
#include "config/config.h"

enum channels {
    CHANNELS_AUTO,
    CHANNELS_FIRST,
    CHANNELS_LAST
};

/* The choices of data.conventions and data.classes. */
enum conventions {
    CONVENTIONS_ALL,
    CONVENTIONS_BASIC
};

enum class_matching {
    CLASSES_AUTO, /* by name, but a label of -1 beside 0 is refused */
    CLASSES_BY_NAME,
    CLASSES_BY_INDEX
};

/* All but one of `path` and `source` may be zero. What the pointers point to outlives the set. */
struct set_options {
    const char *path;
    const struct config_item *source;
    const char *key; /* under which messages tell the user to look; "data.train" if NULL */
    const char *input;
    const char *target;
    const char *axes;
    const char *target_axes;
    const double *shape;
    size_t shape_rank;
    enum channels channels;
    const struct config *config; /* the run's, for keys that say how all sets are cut; or NULL */
    bool is_split;               /* it is the training set, of which data.split holds a part out */
    enum conventions conventions;
    enum class_matching classes;
    bool not_strict; /* takes what seems to be a mistake as it is: data.strict=false */
    bool has_loss;   /* the user's hint about what the targets are */
    enum op_loss loss;
    bool lenient;    /* whole numbers that may or may not be classes are real values */
    bool no_targets; /* with a schema: any that there are go unread, and read as zeros */

    /* With a context, the samples are windows of that many tokens. */
    int context;
    int vocabulary; /* or 0 */
    const char *mask;
    bool is_training;
};

#endif
