/* A run's folder as a stint takes it up: the claim, where the run goes on from, and the files that
 * come before the first step. All of it is for rank 0. */
#ifndef STINT_JOBS_TRAIN_RUN_FOLDER_H
#define STINT_JOBS_TRAIN_RUN_FOLDER_H

#include "cluster/job.h"
#include "jobs/train/resume.h"
#include "store/weights/matched.h"

/* It starts as zeros, and stays so on the other ranks. */
struct run_folder {
    struct folder folder;
    struct resumption resumption;
    struct matched_weights *weights; /* from model.weights, or NULL */
    char *plans;                     /* that the back end followed so far, or NULL */
};

/* Claims run.dir, and finds the run's checkpoint, or else `parent`, which may be NULL. Release it
 * even if this fails. */
int run_folder_open(struct run_folder *run, const struct resolved_run *resolved, const char *parent,
                    struct error *error);
void run_folder_release(struct run_folder *run);

/* Takes away everybody else's access to the copy of the job's script, if that is ours to do. */
void run_folder_protect_script(const struct folder *folder);

/* The step of the run's own newest checkpoint, or -1. */
int64_t run_folder_saved_step(const struct run_folder *run);

/* Stores the config, the job's script, and any plans. */
int run_folder_furnish(const struct run_folder *run, const struct resolved_run *resolved,
                       const struct job *job, const char *plans, struct error *error);

#endif
