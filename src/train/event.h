/* Events: what a stint tells its listeners, on rank 0, as it goes. */
#ifndef STINT_TRAIN_EVENT_H
#define STINT_TRAIN_EVENT_H

#include "train/engine.h"
#include "train/score.h"

enum event_kind {
    EVENT_START,
    EVENT_STEP,
    EVENT_VALIDATION,
    EVENT_CHECKPOINT, /* once it is durable */
    EVENT_END         /* of a stint that had started */
};

struct event {
    enum event_kind kind;
    const struct engine *engine;
    int64_t step;
    double loss;                 /* of a step */
    double rate;                 /* its learning rate */
    double data_wait;            /* seconds that the stint has waited for its loader so far */
    const struct scores *scores; /* of a validation */
    enum stint_status status;    /* of the end */
    const char *reason;          /* for the end: "finished", "SIGTERM" or an error's message */
};

struct listener {
    void (*hear)(void *context, const struct event *event);
    void *context;
};

#endif
