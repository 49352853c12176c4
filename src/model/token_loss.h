/* The end of a language model's graph, where its logits never exist whole. Private to src/model/.
 */
#ifndef STINT_MODEL_TOKEN_LOSS_H
#define STINT_MODEL_TOKEN_LOSS_H

#include "model/weighted_loss.h"

/* A sample's weight is the share of its tokens that count. In training it also seeds the backward
 * pass, with the gradient of the sum of the tokens' losses, times the scales of the settings and of
 * `scaler`, which may be 0. The settings outlive the graph's passes. */
struct weighted_loss token_loss(struct graph *graph, const struct model_ends *ends,
                                const struct loss_settings *settings, int scaler);

/* [N, vocabulary]: for each sample, the logits at the position that its first target gives. */
int token_logits_at(struct graph *graph, const struct model_ends *ends);

#endif
