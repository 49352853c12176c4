/* The config under which a checkpoint's model is run forward. */
#ifndef STINT_JOBS_EVALUATE_TRAINED_CONFIG_H
#define STINT_JOBS_EVALUATE_TRAINED_CONFIG_H

#include "store/run/folder.h"
#include "store/weights/extract.h"

struct trained_request {
    struct extract_options source; /* its task is the one to run */
    int override_count;
    char *const *overrides;
    struct data_choice sets;
    int64_t sampled_tokens; /* to sample from a language model: the most that it will see; else 0 */
    const char *feature_layer; /* NULL, or the layer whose output is wanted too */
};

/* That of the run whose folder the checkpoint is in, which also says where the data is; else
 * `stored`, the checkpoint's own. `*folder` gets that run's folder, or an empty path. Overrides
 * that only training would heed are refused. */
struct config *trained_config(const struct trained_request *request, const char *checkpoint,
                              const struct checkpoint_summary *stored, struct folder *folder,
                              struct error *error);

/* An override without any + and "tasks.NAME." before it. */
const char *trained_plain_override(const char *override);

#endif
