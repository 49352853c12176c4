/* OP_MAP: an interpreter of any chain of element-wise functions.
 *
 * A kernel cannot index its own registers, so the chain's values lie in cells of shared memory.
 * Each thread has cells of its own, and needs no barrier. The host gives a value a cell only while
 * it is live, which mostly leaves a thread room for two items at once. */
#include "backend/cuda/kernels/map.cuh"

constexpr int MAX_ITEMS = 2; /* of a thread */
constexpr int NO_CELL = -1;

/* For each thread. Narrow items have room for any chain. */
template <int N> constexpr int CELLS = N == 1 ? OP_MAX_ARGUMENTS + MAP_MAX_STEPS : 12;

struct instruction {
    int code;   /* of the function and the expression */
    int result; /* a cell */
    int cells[VARIABLE_COUNT];
    float constants[VARIABLE_COUNT]; /* for the variables that have no cell */
};

/* ARGUMENT k begins in cell k. */
struct chain {
    int argument_count;
    int step_count;
    int cell_count;
    instruction steps[MAP_MAX_STEPS];
};

template <int N> DEVICE floats<N> evaluate(int code, const floats<N> (&variables)[VARIABLE_COUNT])
{
    floats<N> result = {};

#define EXPRESSION_CASE(name, which, expression)                                                   \
    case FUNCTION_##name *int(EXPRESSION_COUNT) + int(EXPRESSION_##which):                         \
        FOR_EACH (index, N) {                                                                      \
            [[maybe_unused]] const real a = variables[VARIABLE_A][index];                          \
            [[maybe_unused]] const real b = variables[VARIABLE_B][index];                          \
            [[maybe_unused]] const real c = variables[VARIABLE_C][index];                          \
            [[maybe_unused]] const real y = variables[VARIABLE_Y][index];                          \
            [[maybe_unused]] const real g = variables[VARIABLE_G][index];                          \
                                                                                                   \
            result[index] = expression;                                                            \
        }                                                                                          \
        break;
#define FUNCTION_CASES(name, arity, value, da, db, dc)                                             \
    EXPRESSION_CASE(name, VALUE, value)                                                            \
    EXPRESSION_CASE(name, GRADIENT_A, da)                                                          \
    EXPRESSION_CASE(name, GRADIENT_B, db)                                                          \
    EXPRESSION_CASE(name, GRADIENT_C, dc)

    switch (code) {
        EACH_FUNCTION(FUNCTION_CASES)
    }
    return result;
}

/* One thread's cells for one of its items. */
template <int N> struct cell_row {
    pack<float, N> (*cells)[THREADS];

    __device__ floats<N> read(int cell) const
    {
        return unpack(cells[cell][threadIdx.x]);
    }

    __device__ void write(int cell, const floats<N> &value) const
    {
        store(reinterpret_cast<float *>(&cells[cell][threadIdx.x]), value);
    }
};

template <int N> DEVICE void execute(const instruction &step, cell_row<N> row)
{
    floats<N> variables[VARIABLE_COUNT];

    FOR_EACH (variable, VARIABLE_COUNT) {
        FOR_EACH (index, N)
            variables[variable][index] = step.constants[variable];
        if (step.cells[variable] != NO_CELL)
            variables[variable] = row.read(step.cells[variable]);
    }
    row.write(step.result, evaluate(step.code, variables));
}

template <int N>
KERNEL interpret(const __grid_constant__ walk space, const __grid_constant__ chain code, int items)
{
    constexpr int AT_ONCE = 2; /* arguments that are loaded before any is waited for */
    __shared__ pack<float, N> cells[CELLS<N>][THREADS];
    const auto row_of = [&](int turn) { return cell_row<N>{cells + turn * code.cell_count}; };
    position at[MAX_ITEMS] = {};
    int turns = 0;

    FOR_EACH (turn, MAX_ITEMS) {
        if (turn < items && item_of_thread(turn, items) < space.items) {
            at[turn] = position_of<N>(space, item_of_thread(turn, items));
            turns++;
        }
    }
    if (turns == 0)
        return;

#pragma unroll 1
    for (int first = 0; first < code.argument_count; first += AT_ONCE) {
        raw_item<N> raw[AT_ONCE][MAX_ITEMS] = {};
        const auto each_load = [&](auto use) {
            FOR_EACH (next, AT_ONCE) {
                FOR_EACH (turn, MAX_ITEMS) {
                    if (first + next < code.argument_count && turn < turns)
                        use(space.operands[first + next], next, turn);
                }
            }
        };

        each_load([&](const strided &from, int next, int turn) {
            raw[next][turn] = fetch_item<N>(from, offset_of(space, from, at[turn]));
        });
        each_load([&](const strided &from, int next, int turn) {
            row_of(turn).write(first + next, convert_item(from, raw[next][turn]));
        });
    }

#pragma unroll 1
    for (int step = 0; step < code.step_count; step++) {
#pragma unroll 1
        for (int turn = 0; turn < turns; turn++)
            execute(code.steps[step], row_of(turn));
    }

    FOR_EACH (turn, MAX_ITEMS) {
        const strided &to = space.operands[LOOPS_RESULT];

        if (turn < turns)
            store_item(to, offset_of(space, to, at[turn]),
                       row_of(turn).read(code.steps[code.step_count - 1].result));
    }
}

static chain chain_of(const op_map &map)
{
    chain code = {map.argument_count, map.step_count, map.argument_count, {}};
    int last_reader[MAP_REGISTERS] = {};
    int cell_of[MAP_REGISTERS] = {};
    int free_from[CELLS<1>] = {}; /* the first step that may write each cell */

    for (int step = 0; step < map.step_count; step++)
        for (int variable = 0; variable < VARIABLE_COUNT; variable++)
            if (mentions(map.steps[step], variable))
                last_reader[map.steps[step].registers[variable]] = step;

    for (int argument = 0; argument < map.argument_count; argument++) {
        cell_of[argument] = argument;
        free_from[argument] = last_reader[argument];
    }

    for (int step = 0; step < map.step_count; step++) {
        const map_step &given = map.steps[step];
        instruction &made = code.steps[step];

        made.code = code_of(given);
        for (int variable = 0; variable < VARIABLE_COUNT; variable++) {
            const int source = given.registers[variable];

            made.cells[variable] = NO_CELL;
            if (!mentions(given, variable))
                continue;
            if (source >= MAP_FIRST_CONSTANT && source < MAP_FIRST_STEP)
                made.constants[variable] = map.constants[source - MAP_FIRST_CONSTANT];
            else
                made.cells[variable] = cell_of[source];
        }

        while (free_from[made.result] > step)
            made.result++;
        cell_of[MAP_FIRST_STEP + step] = made.result;
        free_from[made.result] = last_reader[MAP_FIRST_STEP + step];
        code.cell_count = MAX_OF(code.cell_count, made.result + 1);
    }
    return code;
}

template <int N>
static cudaError_t launch_chain(const region &part, const chain &code, cudaStream_t stream)
{
    const walk space = walk_of(part, N);
    const int items = MIN_OF(CELLS<N> / code.cell_count, MAX_ITEMS);

    return launch(interpret<N>, item_blocks(space, items), stream, space, code, items);
}

cudaError_t kernel_map(const kernel_call *call)
{
    const chain code = chain_of(call->op->map);

    return each_part(region_of(call), [&](const region &part) {
        if (map_fits_registers(part, call->op->map))
            return map_in_registers(part, call->op->map, call->stream);
        if (inner_extent(part) % ITEM_WIDTH == 0 && code.cell_count <= CELLS<ITEM_WIDTH>)
            return launch_chain<ITEM_WIDTH>(part, code, call->stream);
        return launch_chain<1>(part, code, call->stream);
    });
}
