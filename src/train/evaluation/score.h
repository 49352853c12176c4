/* Scores: the metrics that a config asks for, and one rank's states of them over a set. */
#ifndef STINT_TRAIN_EVALUATION_SCORE_H
#define STINT_TRAIN_EVALUATION_SCORE_H

#include "model/model.h"
#include "store/metrics/metrics.h"
#include "train/evaluation/builtin_metrics.h"

enum {
    MAX_METRICS = 24,
    MAX_SCORES = MAX_METRICS + 2 * MAX_LISTED_OUTPUTS
};

struct scores {
    struct metric metrics[MAX_SCORES]; /* the loss first */
    size_t count;

    /* Counts by true class, then by predicted class; or NULL. The caller frees it. */
    double *confusion;
};

/* The metrics that a set's scores will have, in their order. */
struct score_list {
    size_t count;
    size_t deciding; /* chooses the best model, unless the config or uneven classes say otherwise */
    struct {
        char name[32];
        bool higher_is_better;
    } metrics[MAX_SCORES];
};

struct scorer;

extern const struct config_key score_keys[];

static inline bool scores_classes(const struct sample_shape *shape)
{
    return sample_public_targets(shape) == STINT_CLASSES && !sample_has_tokens(shape);
}

/* Refuses a metric that does not suit the targets. A model without outputs has only its loss. */
int scorer_check(const struct config *config, const struct model *model, struct error *error);

/* For a config that scorer_check() has accepted. */
struct score_list scorer_list(const struct config *config, const struct model *model);

/* For one of the data's sets. Rank 0 is the `leader`. The config and the data outlive it. */
struct scorer *scorer_create(const struct config *config, const struct model *model,
                             struct data *data, int set, bool leader, struct error *error);
void scorer_destroy(struct scorer *scorer);

struct scorer_state {
    double *values;
    size_t count;
};

/* The states of all the metrics that merge in that way, for the caller to merge. */
struct scorer_state scorer_state(const struct scorer *scorer, enum merge merge);

/* Whether any metric needs MERGE_GATHER, as all that a program has registered do. */
bool scorer_gathers(const struct scorer *scorer);

/* Updates the metrics that merge in that way. */
void scorer_add(struct scorer *scorer, enum merge merge, struct scored_sample sample);

/* On rank 0, once the states are merged. The caller frees the matrix, even after a failure. */
int scorer_finish(struct scorer *scorer, struct scores *scores, struct error *error);

#endif
