/* A run's metrics as trackers take them: single numbers, under keys such as "val/accuracy". */
#ifndef STINT_TRACK_POINTS_H
#define STINT_TRACK_POINTS_H

#include "track/tracker.h"

enum {
    POINT_KEY_BYTES = 2 * METRIC_NAME_BYTES
};

struct point {
    const char *key; /* of ASCII letters, digits and _ - . / */
    int64_t step;
    double date;  /* seconds since 1970 */
    double value; /* never NaN */
};

/* How far a tracker has come. A zeroed one is at the beginning. */
struct points_cursor {
    json_t *newest;  /* for each key, the last step that the destination has */
    json_t *scanned; /* for each stream, the last step that was read */
    int64_t reached; /* the greatest of those */
};

/* -1 for a key of which the destination has nothing. */
int64_t points_newest(const struct points_cursor *cursor, const char *key);

/* Notes that the destination has the key up to this step, at least. */
int points_note(struct points_cursor *cursor, const char *key, int64_t step, struct error *error);

void points_clear(struct points_cursor *cursor);

/* Replaces, in place, each character that a key may not have. */
void points_clean_key(char *key);

struct points_visitor {
    int (*visit)(void *context, const struct point *point, struct error *error);
    void *context;
};

/* Visits the points that are new to the cursor, up to `last_step`, each key's in the order of their
 * steps, and moves the cursor past them. After a failure, clear the cursor. */
int points_visit(const struct tracked_run *run, struct points_cursor *cursor, int64_t last_step,
                 struct points_visitor visitor, struct error *error);

#endif
