/* Copies a block out of a larger tensor, or into one. */
#include "backend/cuda/kernels/pixel.cuh"

struct copying {
    extent walked; /* a thread for each of its packs */
    extent other;
    int pixel_shift; /* from a place in the walked tensor to the same in the other */
    int channel_shift;
    bool walks_y;
};

template <class T, int N> KERNEL copy_block(copying job, const T *x, T *y)
{
    at_pack<N>(job.walked, thread_in_grid(), [&](unsigned row, int channel) {
        const unsigned area = job.walked.height * job.walked.width;
        const int other_area = job.other.height * job.other.width;
        const int pixel = int(row % area) + job.pixel_shift;
        const int column = channel + job.channel_shift;
        const bool in_both =
            pixel >= 0 && pixel < other_area && column >= 0 && column < job.other.channels;
        const size_t here = element_at(job.walked, row, channel);
        const size_t there = element_at(job.other, row / area * other_area + pixel, column);

        put(y + (job.walks_y ? here : there),
            in_both ? fetch<N>(x + (job.walks_y ? there : here)) : pack<T, N>{});
    });
}

static copying copying_of(const op *op)
{
    if (extent_count(op->out) <= extent_count(op->in))
        return {op->out, op->in, op->first_pixel, op->first_channel, true};
    if (op->clear)
        return {op->out, op->in, -op->first_pixel, -op->first_channel, true};
    return {op->in, op->out, op->first_pixel, op->first_channel, false};
}

cudaError_t kernel_copy(const kernel_call *call)
{
    const op *op = call->op;
    const copying job = copying_of(op);

    /* A pack's width is a power of two, so it divides all three if it divides this. */
    const int channels = op->in.channels | op->out.channels | op->first_channel;

    return with_pack(call->element, channels, [&](auto item, auto wide) {
        using T = decltype(item);

        return launch(copy_block<T, wide.value>, pack_blocks<wide.value>(extent_count(job.walked)),
                      call->stream, job, operand<T>(call, ROLE_X), operand<T>(call, ROLE_Y));
    });
}
