/* Input conversion and activation. */
#include "reference/reference.h"

#include <math.h>

void reference_input(const struct reference_call *call)
{
    double *const *at = call->at;

    for (size_t i = 0; i < extent_count(call->op->in); i++) {
        const size_t c = i % (size_t)call->op->in.channels;

        at[ROLE_Y][i] = (at[ROLE_X][i] - at[ROLE_MEAN][c]) / at[ROLE_DEVIATION][c];
    }
}

void reference_activate(const struct reference_call *call)
{
    double *const *at = call->at;

    for (size_t i = 0; i < extent_count(call->op->in); i++) {
        double value = at[ROLE_X][i];

        if (at[ROLE_BIAS])
            value += at[ROLE_BIAS][i % (size_t)call->op->in.channels];
        if (at[ROLE_SKIP])
            value += at[ROLE_SKIP][i];
        at[ROLE_Y][i] = call->op->relu ? fmax(value, 0) : value;
    }
}

void reference_activate_back(const struct reference_call *call)
{
    const size_t channels = (size_t)call->op->in.channels;
    double *const *at = call->at;

    for (size_t i = 0; i < extent_count(call->op->in); i++) {
        at[ROLE_DX][i] = call->op->relu && at[ROLE_Y][i] <= 0 ? 0 : at[ROLE_DY][i];
        if (at[ROLE_DBIAS])
            at[ROLE_DBIAS][i % channels] =
                (i < channels ? 0 : at[ROLE_DBIAS][i % channels]) + at[ROLE_DX][i];
    }
}
