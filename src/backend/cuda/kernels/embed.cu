/* The position embedding with its class token, and their gradients. */
#include "backend/cuda/kernels/launch.cuh"

constexpr int AHEAD = 8; /* samples that are loaded before any is added */

struct embedding {
    int samples;
    size_t in_count; /* of elements in a sample */
    size_t out_count;
};

template <class T, int N>
KERNEL embed(embedding shape, const T *x, const float *positions, const float *token, T *y)
{
    const size_t first = thread_in_grid() * N;
    const size_t sample = first / shape.out_count;
    const size_t place = first - sample * shape.out_count;
    const size_t token_count = shape.out_count - shape.in_count;

    if (sample >= size_t(shape.samples))
        return;

    floats<N> result = place < token_count
                           ? load<N>(token + place)
                           : load<N>(x + sample * shape.in_count + (place - token_count));

    add_to(result, load<N>(positions + place));
    store(y + first, result);
}

/* A thread takes one pack of every sample. Any result may be NULL. */
template <class T, int N>
KERNEL embed_back(embedding shape, const T *dy, T *dx, float *dpositions, float *dtoken)
{
    const size_t place = thread_in_grid() * N;
    const size_t token_count = shape.out_count - shape.in_count;
    const int samples = shape.samples;
    floats<N> total = {};

    if (place >= shape.out_count)
        return;
    for (int first = 0; first < samples; first += AHEAD) {
        pack<T, N> held[AHEAD] = {};

        FOR_EACH (index, AHEAD) {
            if (first + index < samples)
                held[index] = fetch<N>(dy + (first + index) * shape.out_count + place);
        }
        FOR_EACH (index, AHEAD) {
            add_to(total, unpack(held[index]));
            if (dx && place >= token_count && first + index < samples)
                put(dx + (first + index) * shape.in_count + (place - token_count), held[index]);
        }
    }

    if (dpositions)
        store(dpositions + place, total);
    if (dtoken && place < token_count)
        store(dtoken + place, total);
}

static embedding embedding_of(const op *op)
{
    return {op->out.samples, extent_area(op->in) * op->in.channels,
            extent_area(op->out) * op->out.channels};
}

cudaError_t kernel_embed(const kernel_call *call)
{
    return with_pack(call->element, call->op->in.channels, [&](auto item, auto wide) {
        using T = decltype(item);

        return launch(embed<T, wide.value>, pack_blocks<wide.value>(extent_count(call->op->out)),
                      call->stream, embedding_of(call->op), operand<T>(call, ROLE_X),
                      operand<float>(call, ROLE_WEIGHT), operand<float>(call, ROLE_BIAS),
                      operand<T>(call, ROLE_Y));
    });
}

cudaError_t kernel_embed_back(const kernel_call *call)
{
    const embedding shape = embedding_of(call->op);

    return with_pack(call->element, call->op->in.channels, [&](auto item, auto wide) {
        using T = decltype(item);

        return launch(embed_back<T, wide.value>, pack_blocks<wide.value>(shape.out_count),
                      call->stream, shape, operand<T>(call, ROLE_DY), operand<T>(call, ROLE_DX),
                      operand<float>(call, ROLE_DWEIGHT), operand<float>(call, ROLE_DBIAS));
    });
}
