/* Copies a block of pixels and channels out of a tensor, or into one. */
#include "backend/cpu/kernel.h"

void cpu_copy(const struct cpu_call *call)
{
    const struct op *op = call->op;
    const bool into_whole = extent_count(op->in) < extent_count(op->out);
    const struct extent block = into_whole ? op->in : op->out;
    const struct extent whole = into_whole ? op->out : op->in;
    const size_t element = activation_bytes(call->bf16);
    const size_t run = (size_t)block.channels * element;
    const char *x = call->at[ROLE_X];
    char *y = call->at[ROLE_Y];
    size_t in_block = 0;

    if (into_whole && op->clear)
        memset(y, 0, extent_count(whole) * element);

    for (size_t sample = 0; sample < (size_t)block.samples; sample++) {
        const size_t first = sample * extent_area(whole) + (size_t)op->first_pixel;

        for (size_t pixel = first; pixel < first + extent_area(block); pixel++) {
            const size_t in_whole = (pixel * whole.channels + op->first_channel) * element;

            memcpy(y + (into_whole ? in_whole : in_block), x + (into_whole ? in_block : in_whole),
                   run);
            in_block += run;
        }
    }
}
