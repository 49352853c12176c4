/* Lets a trained language model continue a prompt, one token at a time. */
#ifndef STINT_JOBS_EVALUATE_SAMPLING_H
#define STINT_JOBS_EVALUATE_SAMPLING_H

#include "jobs/evaluate/trained_config.h"

#include <stdio.h>

struct sampling_options {
    const char *prompt; /* text for a run on characters or bytes, and else ids */
    int64_t tokens;     /* to add */
    double temperature; /* 0 always takes the likeliest */
    int64_t top_k;      /* 0 for all */
    int64_t seed;
};

/* Prints the prompt, and then each token as it comes. It runs in this process alone. */
int sampling_run(const struct trained_request *request, const struct sampling_options *options,
                 FILE *output, struct error *error);

#endif
