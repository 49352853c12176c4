/* A user's function works on the operands where they lie, but for activations in bf16. */
#include "backend/cpu/kernel.h"

static bool is_narrow(const struct cpu_call *call, enum op_role role, enum passage passage)
{
    return call->bf16 && custom_passage(call->op, role, call->training) == passage &&
           op_operand_form(call->op, role, PRECISION_BF16).element == ELEMENT_BF16;
}

static void convert(void *to, const void *from, size_t count, bool widens)
{
    for (size_t i = 0; i < count; i++)
        store(to, i, load(from, i, widens), !widens);
}

struct room cpu_custom_room(const struct op *op)
{
    return (struct room){.shared = custom_stage(op).bytes};
}

void cpu_custom(const struct cpu_call *call)
{
    char *stage = call->shared;
    const struct op *op = call->op;
    const struct custom_stage places = custom_stage(op);
    struct custom_call custom = {.op = op,
                                 .training = call->training,
                                 .first_sample = call->first_sample,
                                 .failure = call->failure};

    for (int role = 0; role < ROLE_COUNT; role++) {
        const bool widens = is_narrow(call, role, PASSAGE_IN);
        const bool staged = widens || role == ROLE_WORK || is_narrow(call, role, PASSAGE_OUT);

        custom.at[role] = staged ? stage + places.offsets[role] : call->at[role];
        if (widens)
            convert(custom.at[role], call->at[role],
                    op_operand_form(op, role, PRECISION_BF16).count, true);
    }

    custom_run(&custom);
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (is_narrow(call, role, PASSAGE_OUT))
            convert(call->at[role], custom.at[role],
                    op_operand_form(op, role, PRECISION_BF16).count, false);
    }
}
