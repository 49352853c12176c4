#include "reference/reference.h"

#include <math.h>
#include <string.h>

void reference_max_pool(const struct reference_call *call)
{
    const struct op *op = call->op;
    const size_t channels = (size_t)op->in.channels;
    double *const *at = call->at;

    for (size_t i = 0; i < extent_count(op->out); i++) {
        at[ROLE_Y][i] = -INFINITY;
        for (int place = 0; place < op->window.size[0] * op->window.size[1]; place++) {
            const ptrdiff_t start = reference_window(op, &op->window, i / channels, place);

            if (start >= 0 && (at[ROLE_X][start + i % channels] > at[ROLE_Y][i] ||
                               isnan(at[ROLE_X][start + i % channels]))) {
                at[ROLE_Y][i] = at[ROLE_X][start + i % channels];
                at[ROLE_CHOICE][i] = place;
            }
        }
    }
}

void reference_max_pool_back(const struct reference_call *call)
{
    const struct op *op = call->op;
    const size_t channels = (size_t)op->in.channels;
    double *const *at = call->at;

    memset(at[ROLE_DX], 0, extent_count(op->in) * sizeof(double));
    for (size_t i = 0; i < extent_count(op->out); i++) {
        const int place = (int)at[ROLE_CHOICE][i];

        at[ROLE_DX][reference_window(op, &op->window, i / channels, place) + i % channels] +=
            at[ROLE_DY][i];
    }
}

/* Either way: to Y if there is one, else to DX. */
void reference_average_pool(const struct reference_call *call)
{
    const struct op *op = call->op;
    const size_t channels = (size_t)op->in.channels;
    const int places = op->window.size[0] * op->window.size[1];
    double *const *at = call->at;

    if (at[ROLE_Y])
        memset(at[ROLE_Y], 0, extent_count(op->out) * sizeof(double));
    else
        memset(at[ROLE_DX], 0, extent_count(op->in) * sizeof(double));

    for (size_t i = 0; i < extent_count(op->out); i++) {
        for (int place = 0; place < places; place++) {
            const ptrdiff_t start = reference_window(op, &op->window, i / channels, place);

            if (start >= 0 && at[ROLE_Y])
                at[ROLE_Y][i] += at[ROLE_X][start + i % channels] / places;
            else if (start >= 0)
                at[ROLE_DX][start + i % channels] += at[ROLE_DY][i] / places;
        }
    }
}
