#include "backend/cpu/map.h"

#include "backend/cpu/map_steps.h"

#include <stdlib.h>

enum {
    TRANSPOSED_ROWS = 16 /* so that a tile uses whole lines of an operand that runs down it */
};

static void swap(int64_t *values, int axis)
{
    const int64_t value = values[axis];

    values[axis] = values[axis + 1];
    values[axis + 1] = value;
}

/* With the one inside it. */
static void swap_loop(struct map_loops *loops, int axis)
{
    swap(loops->extents, axis);
    for (int operand = 0; operand <= LOOPS_RESULT; operand++)
        swap(loops->strides[operand], axis);
}

/* Orders the loops as the result lies in memory, and leaves at least two. */
static void order_loops(struct map_loops *loops)
{
    const int64_t *strides = loops->strides[LOOPS_RESULT];

    for (int end = loops->rank - 1; end > 0; end--) {
        for (int axis = 0; axis < end; axis++) {
            if (llabs(strides[axis]) < llabs(strides[axis + 1]))
                swap_loop(loops, axis);
        }
    }
    if (loops->rank == 1) {
        loops->extents[loops->rank++] = 1;
        swap_loop(loops, 0);
    }
}

/* If an ARGUMENT's neighbours lie along an outer loop, makes that the tiles' rows. */
static bool turn_to_transposed(struct map_loops *loops, int arguments)
{
    const int inner = loops->rank - 1;

    for (int i = 0; i < arguments; i++) {
        for (int axis = 0; axis < inner && llabs(loops->strides[i][inner]) > 1; axis++) {
            if (llabs(loops->strides[i][axis]) != 1)
                continue;
            for (; axis < inner - 1; axis++)
                swap_loop(loops, axis);
            return true;
        }
    }
    return false;
}

/* An ARGUMENT that repeats from tile to tile is copied once. */
static const float *fetch(struct chain *chain, int argument)
{
    const struct tile *tile = &chain->tiles[argument];
    struct tile *held = &chain->held[argument];

    if (tile_is_plain(tile))
        return tile->first;
    if (tile->first != held->first || tile->rows > held->rows || tile->columns != held->columns) {
        tile_load(tile, chain->buffers[argument], tile->columns);
        *held = *tile;
    }
    return chain->buffers[argument];
}

static void run_tile(struct chain *chain)
{
    const struct op_map *map = chain->map;
    const struct tile *result = &chain->tiles[LOOPS_RESULT];
    const bool in_place = tile_is_plain(result);
    float *values = NULL;

    if (chain->copied >= 0) {
        if (in_place)
            tile_load(&chain->tiles[chain->copied], result->first, result->columns);
        else
            tile_store(result, fetch(chain, chain->copied), result->columns);
        return;
    }

    for (int i = 0; i < map->argument_count; i++)
        chain->registers[i] = fetch(chain, i);
    for (int i = 0; i < map->step_count; i++) {
        values = in_place && i == map->step_count - 1 ? result->first
                                                      : chain->buffers[MAP_FIRST_STEP + i];
        map_step_run(&map->steps[i], chain->registers, values, result->rows * result->columns);
    }
    if (!in_place)
        tile_store(result, values, result->columns);
}

/* Of no more than `count` elements to a tile. */
static void chain_prepare(struct chain *chain, const struct cpu_call *call, int64_t count)
{
    const struct op_map *map = &call->op->map;
    const struct map_step *first = &map->steps[0];
    const bool copies = map->step_count == 1 && first->function == FUNCTION_IDENTITY &&
                        first->expression == EXPRESSION_VALUE &&
                        first->registers[VARIABLE_A] < MAP_FIRST_CONSTANT;

    chain->call = call;
    chain->map = map;
    chain->copied = copies ? first->registers[VARIABLE_A] : -1;
    memset(chain->held, 0, sizeof chain->held);
    for (int i = 0; i < MAP_REGISTERS; i++)
        chain->registers[i] = chain->buffers[i];
    for (int i = 0; i < map->constant_count; i++)
        tile_load(&(struct tile){(void *)&map->constants[i], ELEMENT_F32, 1, count},
                  chain->buffers[MAP_FIRST_CONSTANT + i], count);
}

/* Moves on by `steps` along each loop, the innermost first. */
static void advance(const struct map_loops *loops, const int64_t *steps, int64_t *places)
{
    for (int axis = loops->rank - 1; axis >= 0; axis--) {
        places[axis] += steps[axis];
        if (places[axis] < loops->extents[axis])
            return;
        places[axis] = 0;
    }
}

/* Of an ARGUMENT, or for ROLE_Y of the result. */
static struct tile tile_at(const struct chain *chain, enum op_role role, const int64_t *places,
                           int64_t rows, int64_t columns)
{
    const enum element element = chain->call->op->operands[role].view->element;
    const int rank = chain->loops.rank;
    const int64_t *strides =
        chain->loops.strides[role == ROLE_Y ? LOOPS_RESULT : role - ROLE_ARGUMENT];
    int64_t index = 0;

    for (int axis = 0; axis < rank; axis++)
        index += places[axis] * strides[axis];
    return (struct tile){element_address(chain->call->at[role], element, index),
                         element,
                         rows,
                         columns,
                         strides[rank - 2],
                         strides[rank - 1]};
}

static void run_at(struct chain *chain, const int64_t *places, struct tile result)
{
    for (int i = 0; i < chain->map->argument_count; i++)
        chain->tiles[i] = tile_at(chain, ROLE_ARGUMENT + i, places, result.rows, result.columns);
    chain->tiles[LOOPS_RESULT] = result;
    run_tile(chain);
}

/* Gives how far a tile reaches along each loop. */
static struct map_loops tiled_loops(const struct op *op, int64_t *steps)
{
    struct map_loops loops = map_loops(op);

    order_loops(&loops);
    const int down = loops.rank - 2;
    const int across = loops.rank - 1;
    const int64_t least_rows =
        turn_to_transposed(&loops, op->map.argument_count) ? TRANSPOSED_ROWS : 1;

    for (int axis = 0; axis < down; axis++)
        steps[axis] = 1;
    steps[across] =
        MIN_OF(loops.extents[across], MAP_TILE / MIN_OF(loops.extents[down], least_rows));
    steps[down] = MIN_OF(loops.extents[down], MAP_TILE / steps[across]);
    return loops;
}

/* A unit is a tile. */
struct cut cpu_map_cut(const struct op *op)
{
    int64_t steps[MAX_RANK];
    const struct map_loops loops = tiled_loops(op, steps);
    struct cut cut = {1, (size_t)op->map.step_count};

    for (int axis = 0; axis < loops.rank; axis++) {
        cut.units *= (size_t)DIVIDE_UP(loops.extents[axis], steps[axis]);
        cut.unit_size *= (size_t)steps[axis];
    }
    return cut;
}

static void find_places(const struct map_loops *loops, const int64_t *steps, int64_t index,
                        int64_t *places)
{
    for (int axis = loops->rank - 1; axis >= 0; axis--) {
        const int64_t count = DIVIDE_UP(loops->extents[axis], steps[axis]);

        places[axis] = index % count * steps[axis];
        index /= count;
    }
}

void cpu_map(const struct cpu_call *call)
{
    struct chain chain;
    int64_t places[MAX_RANK] = {0};
    int64_t steps[MAX_RANK] = {0};

    chain.loops = tiled_loops(call->op, steps);
    const int64_t *extents = chain.loops.extents;
    const int down = chain.loops.rank - 2;
    const int across = chain.loops.rank - 1;

    chain_prepare(&chain, call, steps[down] * steps[across]);
    find_places(&chain.loops, steps, (int64_t)call->first, places);
    for (size_t tile = call->first; tile < call->end; tile++) {
        run_at(&chain, places,
               tile_at(&chain, ROLE_Y, places, MIN_OF(steps[down], extents[down] - places[down]),
                       MIN_OF(steps[across], extents[across] - places[across])));
        advance(&chain.loops, steps, places);
    }
}

void chain_begin(struct chain *chain, const struct cpu_call *call)
{
    const struct view dense =
        view_dense(ELEMENT_F32, call->op->operands[ROLE_ARGUMENT].view->shape);
    struct op op = *call->op;

    op.operands[ROLE_Y].view = &dense;
    chain->loops = map_loops(&op);
    order_loops(&chain->loops);
    chain_prepare(chain, call, MAP_TILE);
}

void chain_compute(struct chain *chain, int64_t first, int64_t count, float *values)
{
    const int down = chain->loops.rank - 2;
    const int64_t height = chain->loops.extents[down];
    const int64_t width = chain->loops.extents[down + 1];
    int64_t places[MAX_RANK] = {0};
    int64_t steps[MAX_RANK];

    for (int axis = 0; axis < MAX_RANK; axis++)
        steps[axis] = 1;
    find_places(&chain->loops, steps, first, places);
    for (float *end = values + count; values < end; values += steps[down] * steps[down + 1]) {
        const int64_t most = MIN_OF(end - values, MAP_TILE);
        const int64_t columns = steps[down + 1] = MIN_OF(width - places[down + 1], most);

        steps[down] = columns == width ? MIN_OF(most / width, height - places[down]) : 1;
        run_at(chain, places, (struct tile){values, ELEMENT_F32, steps[down], columns, columns, 1});
        advance(&chain->loops, steps, places);
    }
}
