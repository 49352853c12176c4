#include "backend/cpu/pieces.h"

enum {
    PIECES_EACH = 8,       /* for a thread, so that a slow one can leave some to the others */
    MIN_PART_UNITS = 32,   /* so that a part's sums are small beside what it reads */
    PARTS_FLOATS = 1 << 21 /* of all parts of a product */
};

struct sharing {
    const struct cpu_call *call;
    cpu_piece *run;
    const void *context;
};

static void run_piece(void *context, size_t piece, int member)
{
    const struct sharing *sharing = context;
    struct cpu_call own = *sharing->call;

    own.team = (struct thread_team){own.team.pool, member, 1};
    own.work = own.works[member];
    sharing->run(&own, sharing->context, piece);
}

void cpu_each_piece(const struct cpu_call *call, size_t pieces, cpu_piece *run, const void *context)
{
    if (call->team.size > 1 && pieces > 1) {
        thread_team_run(call->team, pieces, run_piece, &(struct sharing){call, run, context});
        return;
    }
    for (size_t piece = 0; piece < pieces; piece++)
        run(call, context, piece);
}

size_t cpu_piece_count(const struct cpu_call *call, struct cut cut)
{
    const size_t threads = (size_t)call->team.size;
    const size_t most = MIN_OF(cut.units, cut.units * cut.unit_size / PIECE_SIZE);

    if (threads <= 1 || most < threads)
        return threads <= 1 ? 1 : MAX_OF(most, 1);
    return MIN_OF(most / threads, PIECES_EACH) * threads;
}

static const enum op_role summed_roles[] = {ROLE_DWEIGHT, ROLE_DBIAS};

static size_t summed_floats(const struct op *op, enum op_role role)
{
    return op_has(op, role) ? op_operand_form(op, role, PRECISION_FP32).count : 0;
}

size_t parts_up_to(size_t most)
{
    size_t power = 1;

    while (2 * power <= MIN_OF(most, MAX_PARTS))
        power *= 2;
    return power;
}

static size_t parts_of_cut(struct cut cut)
{
    return parts_up_to(MIN_OF(cut.units / MIN_PART_UNITS, cut.units * cut.unit_size / PIECE_SIZE));
}

size_t cpu_cut_shared_bytes(const struct op *op, struct cut cut)
{
    return parts_bytes(parts_of_cut(cut), summed_floats(op, ROLE_DWEIGHT)) +
           parts_bytes(parts_of_cut(cut), summed_floats(op, ROLE_DBIAS));
}

struct cutting {
    cpu_kernel *kernel;
    size_t units;
    size_t pieces;
    struct parts sums[COUNT_OF(summed_roles)];
};

static void run_units(const struct cpu_call *call, const void *context, size_t piece)
{
    const struct cutting *cutting = context;
    const struct range units = range_share(cutting->units, 1, cutting->pieces, piece);
    struct cpu_call own = *call;

    own.first = units.first;
    own.end = units.first + units.count;
    for (size_t i = 0; i < COUNT_OF(summed_roles); i++) {
        if (cutting->sums[i].result)
            own.at[summed_roles[i]] = part_at(cutting->sums[i], piece);
    }
    cutting->kernel(&own);
}

void cpu_run_cut(const struct cpu_call *call, cpu_kernel *kernel, struct cut cut)
{
    const bool sums = call->at[ROLE_DWEIGHT] || call->at[ROLE_DBIAS];
    struct cutting cutting = {kernel, cut.units,
                              sums ? parts_of_cut(cut) : cpu_piece_count(call, cut)};
    float *spare = call->shared;

    for (size_t i = 0; sums && i < COUNT_OF(summed_roles); i++) {
        const size_t floats = summed_floats(call->op, summed_roles[i]);

        cutting.sums[i] = (struct parts){cutting.pieces, floats, call->at[summed_roles[i]], spare};
        spare += parts_bytes(cutting.pieces, floats) / sizeof *spare;
    }
    cpu_each_piece(call, cutting.pieces, run_units, &cutting);
    for (size_t i = 0; sums && i < COUNT_OF(summed_roles); i++)
        cpu_join(call, cutting.sums[i]);
}

struct clearing {
    float *values;
    size_t count;
    size_t pieces;
};

static void clear_piece(const struct cpu_call *call, const void *context, size_t piece)
{
    const struct clearing *clearing = context;
    const struct range own = range_share(clearing->count, 64, clearing->pieces, piece);

    (void)call;
    memset(clearing->values + own.first, 0, own.count * sizeof(float));
}

void cpu_clear(const struct cpu_call *call, float *values, size_t count)
{
    struct clearing clearing = {NULL, count, cpu_piece_count(call, (struct cut){count, 1})};

    clearing.values = values;
    cpu_each_piece(call, clearing.pieces, clear_piece, &clearing);
}

struct joining {
    struct parts parts;
    size_t pieces;
};

VECTORISED static void join_range(struct parts parts, struct range range)
{
    for (size_t first = range.first; first < range.first + range.count; first += CHANNEL_BLOCK) {
        const size_t count = MIN_OF(CHANNEL_BLOCK, range.first + range.count - first);
        float *result = parts.result + first;

        for (size_t part = 1; part < parts.count; part++) {
            const float *terms = part_at(parts, part) + first;

#pragma omp simd
            for (size_t i = 0; i < count; i++)
                result[i] += terms[i];
        }
    }
}

static void join_piece(const struct cpu_call *call, const void *context, size_t piece)
{
    const struct joining *joining = context;

    (void)call;
    join_range(joining->parts, range_share(joining->parts.floats, 64, joining->pieces, piece));
}

void cpu_join(const struct cpu_call *call, struct parts parts)
{
    const struct joining joining = {
        parts, cpu_piece_count(call, (struct cut){parts.floats, parts.count - 1})};

    if (parts.count > 1 && parts.floats > 0)
        cpu_each_piece(call, joining.pieces, join_piece, &joining);
}

size_t parts_of_product(size_t result_floats, size_t terms, size_t least)
{
    return parts_up_to(MIN_OF(terms / least, PARTS_FLOATS / result_floats));
}

struct grid cpu_grid(const struct cpu_call *call, size_t parts, struct grid most, size_t rows,
                     size_t columns)
{
    const size_t threads = (size_t)call->team.size;
    struct grid best = {1, 1};
    double least = 0;

    /* The time of the busiest thread: its cells' arithmetic, and a little for what they read. */
    for (size_t down = 1; down <= MIN_OF(most.down, threads); down++) {
        for (size_t across = 1; across <= MIN_OF(most.across, threads / down); across++) {
            const size_t turns = DIVIDE_UP(parts * down * across, threads);
            const double height = (double)rows / (double)down;
            const double width = (double)columns / (double)across;
            const double time = (double)turns * (height * width + 8 * (height + width));

            if (least == 0 || time < least) {
                least = time;
                best = (struct grid){down, across};
            }
        }
    }
    return best;
}
