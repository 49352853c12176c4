/* Graphs that a plan for a GPU fuses, as cases for graph_trial_run(). */
#ifndef STINT_TESTS_FUSION_CASES_H
#define STINT_TESTS_FUSION_CASES_H

#include "support/graph_trial.h"

enum {
    FUSION_VARIANTS = 4 /* of each */
};

graph_case fusion_attention;        /* as a ViT has it */
graph_case fusion_causal_attention; /* GPT-2's, then with grouped queries */
graph_case fusion_feed_forward;     /* with a linear layer's weights, and with GPT-2's */
graph_case fusion_residual_block;   /* with batch norms and ReLUs */
graph_case fusion_convolution_sums; /* where the sum is in place, and where it cannot be */

#endif
