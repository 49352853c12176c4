/* A recipe: a config made whole against its data. It is what a run computes, apart from where. */
#ifndef STINT_TRAIN_RECIPE_H
#define STINT_TRAIN_RECIPE_H

#include "data/data.h"
#include "model/plan.h"
#include "train/schedule.h"
#include "train/update.h"

struct recipe {
    const struct config *config;
    struct data *data;
    struct model *model;
    struct plan *plan;
    struct plan_options plan_options;
    struct update update;
    struct schedule schedule;
    int slots;
    int64_t epoch_steps;
    int64_t steps;
};

extern const struct config_key recipe_keys[];

/* Collective, with one outcome. Settles the config's automatic values that touch the numbers. The
 * config and the cluster outlive the recipe. */
struct recipe *recipe_create(struct config *config, const struct cluster *cluster,
                             struct error *error);
void recipe_destroy(struct recipe *recipe);

/* Refuses to continue from `step` a run that was trained under `before`, unless that gives what
 * this recipe would have given from the start. */
int recipe_check_change(const struct recipe *recipe, const struct config *before, int64_t step,
                        struct error *error);

#endif
