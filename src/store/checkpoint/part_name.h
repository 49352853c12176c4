/* How an index names a part. Private to src/store/checkpoint/. */
#ifndef STINT_STORE_CHECKPOINT_PART_NAME_H
#define STINT_STORE_CHECKPOINT_PART_NAME_H

#include <inttypes.h>

#define PART_FORMAT "stint-checkpoint-part"
#define PART_VERSION 1

/* From the run's folder. */
#define PART_WAY "parts/"

/* With the step, and half of the part's checksum. */
#define PART_PREFIX "step-"
#define PART_ENDING "-%016" PRIx64 ".h5"
#define PART_NAME PART_PREFIX "%09" PRId64 PART_ENDING
#define PART_PATTERN PART_PREFIX "[0-9]*-????????????????.h5"

enum {
    PART_NAME_BYTES = 80 /* with the way to it */
};

#endif
