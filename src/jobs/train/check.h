/* Checks a request as far as can be done without a device, and without writing anything. */
#ifndef STINT_JOBS_TRAIN_CHECK_H
#define STINT_JOBS_TRAIN_CHECK_H

#include "cluster/job.h"
#include "jobs/request/request.h"
#include "jobs/train/footprint.h"
#include "jobs/train/resume.h"
#include "jobs/train/verify_import.h"

struct check {
    const struct request *request; /* the caller's */
    struct job job;
    struct cluster cluster;
    struct config *config;
    struct resolved_run *resolved;
    struct resumption resumption;
    struct verification verification;
    struct matched_weights *weights; /* from model.weights, or NULL */
    size_t rank_bytes;               /* of tensors, for one rank with one worker */
    size_t worker_bytes;             /* for each further worker */
    size_t data_bytes;
};

/* Reads the config, which the caller may then change. Close it even after a failure. `job` only
 * names the run's folder, if the config does not. */
int check_load(struct check *check, const struct request *request, const struct job *job,
               struct error *error);

/* Checks the rest. `parent` is the checkpoint that a new run branches off, or NULL. */
int check_complete(struct check *check, const char *parent, struct error *error);
void check_close(struct check *check);

bool check_is_finished(const struct check *check);

/* Of each rank, in a job of so many ranks with so many CPUs each. */
struct footprint check_footprint(struct check *check, int ranks, int cpus, bool on_gpu);

/* How many CPUs keep one GPU supplied with samples. */
int check_gpu_cpus(const struct check *check);

/* About how many threads one slot keeps busy. */
int check_slot_threads(const struct check *check);

/* How a batch's slots fill a number of threads or GPUs, and what would fill them better. */
struct occupancy {
    double idle;     /* the share of their time */
    int enough;      /* as few as take no longer */
    int micro_batch; /* the largest that leaves little idle, or 0 if none does */
    int64_t batch;   /* the next larger one that leaves nothing idle */
};

/* `slot_threads` of them can share a slot. */
struct occupancy check_occupancy(const struct check *check, int workers, int slot_threads);

#endif
