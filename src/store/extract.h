/* Takes the weights out of a run, without its config or its data. */
#ifndef STINT_STORE_EXTRACT_H
#define STINT_STORE_EXTRACT_H

#include "base/file.h"
#include "store/checkpoint.h"
#include "store/state_dict.h"

enum extract_weights {
    EXTRACT_VALIDATED, /* the moving average if the run has one, since validation judges that */
    EXTRACT_AVERAGE,
    EXTRACT_TRAINED
};

struct extract_options {
    const char *path;  /* a checkpoint, or a run's folder for its newest one */
    bool best;         /* of a folder: its best checkpoint instead */
    bool prefers_best; /* the same, but only if it has one */
    const char *task;  /* whose best that is; NULL for the run's */
    enum extract_weights weights;
};

struct extracted {
    struct path checkpoint;
    int64_t step;
    bool is_average;
};

/* Finds the checkpoint that the options mean, and reads it as checkpoint_load() does. */
int extract_find(const struct extract_options *options, struct path *path,
                 struct checkpoint_target *target, struct checkpoint_summary *summary,
                 struct error *error);

/* Fills an empty dict, which the caller clears even after a failure. Its metadata is an export's,
 * as docs/formats.md lists it. */
int extract(struct state_dict *dict, const struct extract_options *options,
            struct extracted *extracted, struct error *error);

#endif
