/* Whether a set's masks are labels or fields, and whether something has blurred their labels. */
#ifndef STINT_DATA_PACK_MASK_SURVEY_H
#define STINT_DATA_PACK_MASK_SURVEY_H

#include "data/raster/raster.h"
#include "model/sample_shape.h"

enum mask_trait {
    MASK_FRACTIONAL, /* or too large for a label */
    MASK_WITH_NAN,
    MASK_WITH_CHANNELS,
    MASK_JPEG,
    MASK_BLURRED,
    MASK_OF_0_AND_1,
    MASK_OF_0_AND_255,
    MASK_OF_OTHER_LABELS,
    MASK_TRAITS
};

/* Starts as zeros. */
struct mask_survey {
    int64_t whole; /* values that could be labels, other than 0 */
    int64_t fractional;
    struct path first[MASK_TRAITS]; /* the first mask with each, or "" */
};

int mask_survey_add(struct mask_survey *survey, const struct raster *mask, const char *path,
                    struct error *error);

/* Sets TARGET_CLASS or TARGET_REAL, or says why the masks are plainly neither. */
int mask_survey_decide(const struct mask_survey *survey, bool class_is_given,
                       enum target_kind *kind, struct error *error);

/* Turns a mask of labels into the smallest type that holds them. */
int mask_narrow(struct raster *mask, struct error *error);

#endif
