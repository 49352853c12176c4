/* Max pooling over any window, and its gradient. */
#include "backend/cpu/isa/group.h"
#include "backend/cpu/window.h"

/* The pixels of the other tensor that one pixel meets. */
struct taps {
    int count;
    struct tap {
        size_t start; /* of its channels */
        int32_t place;
    } at[UINT8_MAX + 1];
};

INLINE void pool_group(const struct cpu_call *call, const struct taps *taps, size_t to, int first,
                       int width, bool bf16)
{
    const void *x = call->at[ROLE_X];
    vector largest[GROUP_VECTORS];
    integers places[GROUP_VECTORS];

    EACH_VECTOR (c, width) {
        largest[c / VECTOR_WIDTH] = vector_full_of(-INFINITY);
        places[c / VECTOR_WIDTH] = integers_full_of(taps->at[0].place);
    }
    for (const struct tap *tap = taps->at; tap < taps->at + taps->count; tap++) {
        const integers place = integers_full_of(tap->place);

        EACH_VECTOR (c, width) {
            const int i = c / VECTOR_WIDTH;
            const vector value = load_vector(x, tap->start + first + c, width - c, bf16);
            const integers wins = outdoes(value, largest[i]);

            largest[i] = pick_vector(wins, value, largest[i]);
            places[i] = pick_integers(wins, place, places[i]);
        }
    }

    EACH_VECTOR (c, width) {
        store_vector(call->at[ROLE_Y], to + first + c, width - c, largest[c / VECTOR_WIDTH], bf16);
        store_choices((uint8_t *)call->at[ROLE_CHOICE] + to + first + c, width - c,
                      places[c / VECTOR_WIDTH]);
    }
}

INLINE void max_pool(const struct cpu_call *call, bool bf16)
{
    const struct op *op = call->op;
    const struct window window = op->window;
    struct taps taps = {0};

    for (size_t index = call->first; index < call->end; index++) {
        const struct pixel pixel = pixel_at(op->out, index);
        const int top = pixel.row * window.stride[0] - window.padding[0];
        const int left = pixel.column * window.stride[1] - window.padding[1];

        taps.count = 0;
        for (int i = 0; i < window.size[0]; i++) {
            for (int j = 0; j < window.size[1]; j++) {
                const ptrdiff_t from = start_of(op->in, pixel.sample, top + i * window.dilation[0],
                                                left + j * window.dilation[1]);

                if (from >= 0)
                    taps.at[taps.count++] = (struct tap){(size_t)from, i * window.size[1] + j};
            }
        }
        EACH_GROUP(first, width, op->in.channels,
                   pool_group(call, &taps, index * (size_t)op->in.channels, first, width, bf16));
    }
}

void ISA_NAMED(cpu_max_pool)(const struct cpu_call *call)
{
    if (call->bf16)
        max_pool(call, true);
    else
        max_pool(call, false);
}

/* Gathers from each window that holds the pixel, so that bf16 is rounded once. */
INLINE void unpool_group(const struct cpu_call *call, const struct taps *taps, size_t to, int first,
                         int width, bool bf16)
{
    const void *dy = call->at[ROLE_DY];
    const uint8_t *choice = call->at[ROLE_CHOICE];
    void *dx = call->at[ROLE_DX];
    vector sums[GROUP_VECTORS];

    clear_sums(sums);
    for (const struct tap *tap = taps->at; tap < taps->at + taps->count; tap++) {
        const integers place = integers_full_of(tap->place);

        EACH_VECTOR (c, width) {
            const size_t from = tap->start + first + c;

            sums[c / VECTOR_WIDTH] += only_where(load_choices(choice + from, width - c) == place,
                                                 load_vector(dy, from, width - c, bf16));
        }
    }
    EACH_VECTOR (c, width)
        store_vector(dx, to + first + c, width - c, sums[c / VECTOR_WIDTH], bf16);
}

INLINE void unpool_row(const struct cpu_call *call, size_t index, struct taps *taps, bool bf16)
{
    const struct op *op = call->op;
    const struct pixel start = pixel_at(op->in, index);
    const struct span rows = span_of(&op->window, 0, start.row, op->out.height);

    for (int x = 0; x < op->in.width; x++, index++) {
        const struct span columns = span_of(&op->window, 1, x, op->out.width);

        taps->count = 0;
        for (int row = rows.first; row <= rows.last; row++) {
            for (int column = columns.first; column <= columns.last; column++) {
                const int down = place_of(&op->window, 0, start.row, row);
                const int across = place_of(&op->window, 1, x, column);

                if (down >= 0 && across >= 0)
                    taps->at[taps->count++] =
                        (struct tap){(size_t)start_of(op->out, start.sample, row, column),
                                     down * op->window.size[1] + across};
            }
        }
        EACH_GROUP(first, width, op->in.channels,
                   unpool_group(call, taps, index * (size_t)op->in.channels, first, width, bf16));
    }
}

INLINE void max_pool_back(const struct cpu_call *call, bool bf16)
{
    struct taps taps;

    for (size_t row = call->first; row < call->end; row++)
        unpool_row(call, row * (size_t)call->op->in.width, &taps, bf16);
}

void ISA_NAMED(cpu_max_pool_back)(const struct cpu_call *call)
{
    if (call->bf16)
        max_pool_back(call, true);
    else
        max_pool_back(call, false);
}
