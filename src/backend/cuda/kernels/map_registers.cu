/* OP_MAP for the common chains: a few floating ARGUMENTs, each dense or repeated along the
 * innermost axis, and few values live at once.
 *
 * A thread makes 16 bytes of Y. It starts all its loads before it waits for one, and keeps every
 * value in registers, among which it chooses by branches that all threads take alike. */
#include "backend/cuda/kernels/map.cuh"

constexpr int MAX_ARGUMENTS = 4;
constexpr int SLOTS = 3;  /* for the variables of one expression, in their order */
constexpr int SPARES = 2; /* for results that outlast the next step */
constexpr int ITEM_BYTES = 16;

enum source {
    FROM_NOWHERE,
    FROM_CONSTANT,
    FROM_LAST_STEP,
    FROM_SPARE,
    FROM_ARGUMENT = FROM_SPARE + SPARES
};

constexpr int NO_SPARE = -1;

struct register_step {
    int code;
    int spare; /* that keeps the result */
    int sources[SLOTS];
    float constants[SLOTS];
};

struct register_chain {
    int argument_count;
    int step_count;
    register_step steps[MAP_MAX_STEPS];
};

static constexpr int slot_of(int code, int variable)
{
    int slot = 0;

    for (int before = 0; before < variable; before++)
        slot += mentions(code, before);
    return slot;
}

/* The long functions would take more registers, and time enough to hide the other interpreter's. */
static constexpr bool is_common(int code)
{
    constexpr const char *long_functions[] = {"real_pow",  "real_sin", "real_cos", "real_atan2",
                                              "real_fmod", "SOFTPLUS", "MISH_GATE"};

    for (const char *name : long_functions)
        if (has_name(expression_texts[code], name))
            return false;
    return slot_of(code, VARIABLE_COUNT) <= SLOTS;
}

/* As constants that a kernel can use. */
template <int CODE> constexpr bool IS_COMMON = is_common(CODE);
template <int CODE, int VARIABLE> constexpr int SLOT_OF = slot_of(CODE, VARIABLE) % SLOTS;

/* Replaces the first slot by the result. */
template <int N> DEVICE void evaluate(int code, floats<N> (&slots)[SLOTS])
{
#define EXPRESSION_CASE(CODE, expression)                                                          \
    case CODE:                                                                                     \
        if constexpr (IS_COMMON<CODE>) {                                                           \
            FOR_EACH (index, N) {                                                                  \
                [[maybe_unused]] const real a = slots[SLOT_OF<CODE, VARIABLE_A>][index];           \
                [[maybe_unused]] const real b = slots[SLOT_OF<CODE, VARIABLE_B>][index];           \
                [[maybe_unused]] const real c = slots[SLOT_OF<CODE, VARIABLE_C>][index];           \
                [[maybe_unused]] const real y = slots[SLOT_OF<CODE, VARIABLE_Y>][index];           \
                [[maybe_unused]] const real g = slots[SLOT_OF<CODE, VARIABLE_G>][index];           \
                                                                                                   \
                slots[0][index] = expression;                                                      \
            }                                                                                      \
        }                                                                                          \
        break;
#define CODE_OF(name, which) (FUNCTION_##name * int(EXPRESSION_COUNT) + int(EXPRESSION_##which))
#define FUNCTION_CASES(name, arity, value, da, db, dc)                                             \
    EXPRESSION_CASE(CODE_OF(name, VALUE), value)                                                   \
    EXPRESSION_CASE(CODE_OF(name, GRADIENT_A), da)                                                 \
    EXPRESSION_CASE(CODE_OF(name, GRADIENT_B), db)                                                 \
    EXPRESSION_CASE(CODE_OF(name, GRADIENT_C), dc)

    switch (code) {
        EACH_FUNCTION(FUNCTION_CASES)
    }
}

/* An ARGUMENT's item as it was loaded: a pack, or the one element that is repeated. An item of more
 * bytes, such as a bias's beside activations of 16 bits, is loaded when it is used, and until then
 * this has its offset. */
using held_item = values<uint32_t, ITEM_BYTES / sizeof(uint32_t)>;

template <int N, class T> constexpr bool IS_HELD = N * sizeof(T) <= ITEM_BYTES;

template <class Use> DEVICE auto with_floating(element type, Use use)
{
    if (type == ELEMENT_F32)
        return use(float());
    return type == ELEMENT_BF16 ? use(__nv_bfloat16()) : use(__half());
}

template <int N> DEVICE held_item hold(const strided &from, int32_t offset)
{
    held_item held = {};
    const auto hold_as = [&](auto word) {
        const auto *first = static_cast<const decltype(word) *>(from.memory) + offset;

        if (!from.packed) {
            held[0] = *first;
        } else if constexpr (IS_HELD<N, decltype(word)>) {
            const auto packed = fetch<N>(first);

            memcpy(&held, &packed, sizeof packed);
        } else {
            held[0] = uint32_t(offset);
        }
    };

    if (from.type == ELEMENT_F32)
        hold_as(uint32_t());
    else
        hold_as(uint16_t());
    return held;
}

template <int N> DEVICE floats<N> repeated(float value)
{
    floats<N> result;

    FOR_EACH (index, N)
        result[index] = value;
    return result;
}

template <int N> DEVICE floats<N> release(const strided &from, const held_item &held)
{
    return with_floating(from.type, [&](auto item) {
        using T = decltype(item);

        if (!from.packed) {
            memcpy(static_cast<void *>(&item), &held, sizeof item);
            return repeated<N>(float(item));
        }
        if constexpr (IS_HELD<N, T>) {
            pack<T, N> packed;

            memcpy(static_cast<void *>(&packed), &held, sizeof packed);
            return unpack(packed);
        } else {
            return load<N>(static_cast<const T *>(from.memory) + int32_t(held[0]));
        }
    });
}

/* Word by word, since the compiler would turn a choice between arrays into an index, and put them
 * into local memory. */
template <class T, int N>
DEVICE values<T, N> either(bool first, const values<T, N> &one, values<T, N> other)
{
    FOR_EACH (index, N) {
        const T word = one[index];
        const T kept = other[index];

        other[index] = first ? word : kept;
    }
    return other;
}

template <class Item, int COUNT> DEVICE Item pick(const Item (&items)[COUNT], int which)
{
    Item item = items[0];

    FOR_EACH (index, COUNT - 1)
        item = either(which == index + 1, items[index + 1], item);
    return item;
}

/* As KERNEL, but for three blocks on an SM, whose loads keep the memory busy. */
#define LIGHT_KERNEL                                                                               \
    static __global__ __attribute__((abi_tag("stint"))) __launch_bounds__(THREADS, 3) void

template <int N>
LIGHT_KERNEL run_in_registers(const __grid_constant__ walk space,
                              const __grid_constant__ register_chain code)
{
    if (item_of_thread(0, 1) >= space.items)
        return;

    const position at = position_of<N>(space, item_of_thread(0, 1));
    const strided &to = space.operands[LOOPS_RESULT];
    const int32_t offset = offset_of(space, to, at);
    held_item held[MAX_ARGUMENTS] = {};
    floats<N> spares[SPARES] = {};
    floats<N> slots[SLOTS] = {};

    FOR_EACH (index, MAX_ARGUMENTS) {
        const strided &from = space.operands[index];

        if (index < code.argument_count)
            held[index] = hold<N>(from, offset_of(space, from, at));
    }

#pragma unroll 1
    for (int done = 0; done < code.step_count; done++) {
        const register_step &step = code.steps[done];

        /* The first slot comes last, as it has the last step's result. */
        FOR_EACH (turn, SLOTS) {
            const int slot = SLOTS - 1 - turn;
            const int source = step.sources[slot];

            if (source >= FROM_ARGUMENT)
                slots[slot] = release<N>(space.operands[source - FROM_ARGUMENT],
                                         pick(held, source - FROM_ARGUMENT));
            else if (source >= FROM_SPARE)
                slots[slot] = pick(spares, source - FROM_SPARE);
            else if (source == FROM_LAST_STEP)
                slots[slot] = slots[0];
            else if (source == FROM_CONSTANT)
                slots[slot] = repeated<N>(step.constants[slot]);
        }
        evaluate(step.code, slots);
        if (step.spare != NO_SPARE) {
            FOR_EACH (spare, SPARES)
                spares[spare] = either(step.spare == spare, slots[0], spares[spare]);
        }
    }

    with_floating(to.type, [&](auto item) {
        store(static_cast<decltype(item) *>(to.memory) + offset, slots[0]);
    });
}

static int last_reader(const op_map &map, int of_step)
{
    int last = of_step;

    for (int step = of_step + 1; step < map.step_count; step++)
        for (int variable = 0; variable < VARIABLE_COUNT; variable++)
            if (map.steps[step].registers[variable] == MAP_FIRST_STEP + of_step &&
                mentions(map.steps[step], variable))
                last = step;
    return last;
}

static void find_sources(register_chain *code, const op_map &map, int step)
{
    const map_step &given = map.steps[step];
    register_step &made = code->steps[step];

    for (int variable = 0, slot = 0; variable < VARIABLE_COUNT; variable++) {
        const int from = given.registers[variable];

        if (!mentions(given, variable))
            continue;
        if (from < MAP_FIRST_CONSTANT) {
            made.sources[slot] = FROM_ARGUMENT + from;
        } else if (from < MAP_FIRST_STEP) {
            made.sources[slot] = FROM_CONSTANT;
            made.constants[slot] = map.constants[from - MAP_FIRST_CONSTANT];
        } else {
            made.sources[slot] = from - MAP_FIRST_STEP == step - 1
                                     ? FROM_LAST_STEP
                                     : FROM_SPARE + code->steps[from - MAP_FIRST_STEP].spare;
        }
        slot++;
    }
}

/* It has no steps if the map does not fit. */
static register_chain chain_of(const op_map &map)
{
    register_chain code = {map.argument_count, map.step_count, {}};
    int free_from[SPARES] = {}; /* the first step that may write each */

    for (int step = 0; step < map.step_count; step++) {
        register_step &made = code.steps[step];
        const int last = last_reader(map, step);

        made.code = code_of(map.steps[step]);
        made.spare = NO_SPARE;
        for (int spare = 0; spare < SPARES && last > step + 1; spare++)
            made.spare = free_from[spare] <= step ? spare : made.spare;
        if (!is_common(made.code) || (last > step + 1 && made.spare == NO_SPARE))
            return {};
        if (made.spare != NO_SPARE)
            free_from[made.spare] = last;
        find_sources(&code, map, step);
    }
    return code;
}

static int width_of(const region &part)
{
    return ITEM_BYTES / int(element_bytes(part.types[LOOPS_RESULT]));
}

static bool is_floating(element type)
{
    return type == ELEMENT_F32 || type == ELEMENT_BF16 || type == ELEMENT_F16;
}

bool map_fits_registers(const region &part, const op_map &map)
{
    if (map.argument_count > MAX_ARGUMENTS || !is_floating(part.types[LOOPS_RESULT]) ||
        inner_extent(part) % width_of(part) != 0)
        return false;

    const walk space = walk_of(part, width_of(part));

    for (int index = 0; index < map.argument_count; index++) {
        const strided &from = space.operands[index];

        if (!is_floating(from.type) || (!from.packed && from.strides[0] != 0))
            return false;
    }
    return space.operands[LOOPS_RESULT].packed && chain_of(map).step_count > 0;
}

cudaError_t map_in_registers(const region &part, const op_map &map, cudaStream_t stream)
{
    const walk space = walk_of(part, width_of(part));

    return launch(width_of(part) == WIDEST<float> ? run_in_registers<WIDEST<float>>
                                                  : run_in_registers<WIDEST<__half>>,
                  item_blocks(space, 1), stream, space, chain_of(map));
}
