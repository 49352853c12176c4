/* Each kind of layer's operations. Private to src/model/. */
#ifndef STINT_MODEL_LOWER_KINDS_H
#define STINT_MODEL_LOWER_KINDS_H

#include "model/lower/emit.h"

/* A forward pass sets the data of the unit's value. A backward pass runs only if the value has a
 * gradient, and contributes to those of the unit's inputs. */
typedef void unit_pass(struct lowering *lowering, const struct unit *unit);

unit_pass product_forward, product_backward;
unit_pass pointwise_forward, pointwise_backward;
unit_pass gate_forward, gate_backward;
unit_pass batch_norm_forward, batch_norm_backward;
unit_pass layer_norm_forward, layer_norm_backward;
unit_pass max_pool_forward, max_pool_backward;
unit_pass average_pool_forward, average_pool_backward;
unit_pass dropout_forward, dropout_backward;
unit_pass concatenate_forward, concatenate_backward;
unit_pass class_token_forward, class_token_backward;
unit_pass position_forward, position_backward;
unit_pass attention_forward, attention_backward;
unit_pass custom_forward, custom_backward;

#endif
