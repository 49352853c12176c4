/* Checks a request as far as can be done without a device, and without writing anything. */
#ifndef STINT_API_CHECK_H
#define STINT_API_CHECK_H

#include "api/request.h"
#include "api/resume.h"

struct check {
    struct cluster cluster;
    struct config *config;
    struct recipe *recipe;
    struct resumption resumption;
    float *first_state;  /* from model.weights, or NULL */
    size_t rank_bytes;   /* of tensors, for one rank with one worker */
    size_t worker_bytes; /* for each further worker */
    size_t data_bytes;
};

/* After success, close it. */
int check_open(struct check *check, const struct request *request, struct error *error);
void check_close(struct check *check);

/* How a batch's slots fill a number of threads or GPUs, and what would fill them better. */
struct occupancy {
    double idle;     /* the share of their time */
    int enough;      /* as few as take no longer */
    int micro_batch; /* the largest that leaves little idle, or 0 if none does */
    int64_t batch;   /* the next larger one that leaves nothing idle */
};

/* Less than this is not worth a word. */
#define CHECK_LITTLE_IDLE 0.1

struct occupancy check_occupancy(const struct check *check, int workers);

#endif
