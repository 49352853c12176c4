/* What OP_MAP's two interpreters share. Both expand functions.h, so they give the same bits. */
#ifndef STINT_BACKEND_CUDA_KERNELS_MAP_CUH
#define STINT_BACKEND_CUDA_KERNELS_MAP_CUH

#include "backend/cuda/kernels/real.cuh"
#include "backend/cuda/kernels/strided.cuh"

static constexpr bool is_in_name(char letter)
{
    return letter == '_' || (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') ||
           (letter >= 'A' && letter <= 'Z');
}

/* Whether the text of an expression has that name in it, as a whole word. */
static constexpr bool has_name(const char *text, const char *name)
{
    for (const char *at = text; *at; at++) {
        int length = 0;

        while (name[length] && at[length] == name[length])
            length++;
        if (!name[length] && (at == text || !is_in_name(at[-1])) && !is_in_name(at[length]))
            return true;
    }
    return false;
}

#define FUNCTION_TEXTS(name, arity, value, da, db, dc) #value, #da, #db, #dc,

/* By code_of() a step. */
static constexpr const char *expression_texts[] = {EACH_FUNCTION(FUNCTION_TEXTS)};

static inline int code_of(const map_step &step)
{
    return step.function * EXPRESSION_COUNT + step.expression;
}

static constexpr bool mentions(int code, int variable)
{
    constexpr const char *names[VARIABLE_COUNT] = {"a", "b", "c", "y", "g"};

    return has_name(expression_texts[code], names[variable]);
}

static inline bool mentions(const map_step &step, int variable)
{
    return mentions(code_of(step), variable);
}

/* map_registers.cu, for the common chains. */
bool map_fits_registers(const region &part, const op_map &map);
cudaError_t map_in_registers(const region &part, const op_map &map, cudaStream_t stream);

#endif
