/* The optimizers. A thread takes a piece at a time, and pieces' sums are added in their order. */
#include "backend/cpu/kernel.h"

#include "backend/optimizer_rule.h"

/* One piece of the weights and their gradient. */
struct piece_view {
    size_t first;
    size_t count;
    const float *gradients;
    float *weights;
    struct piece_work *work;
    bool adapts; /* by a trust ratio */
};

INLINE struct op_piece piece_at(const struct cpu_call *call, size_t index)
{
    return ((const struct op_piece *)call->at[ROLE_PIECES])[index];
}

INLINE struct piece_view view_of(const struct cpu_call *call, size_t index)
{
    const struct op_piece piece = piece_at(call, index);
    const size_t first = (size_t)piece.first_line * PIECE_LINE;

    return (struct piece_view){
        .first = first,
        .count = (size_t)piece.lines * PIECE_LINE,
        .gradients = (const float *)call->at[ROLE_DWEIGHT] + first,
        .weights = (float *)call->at[ROLE_WEIGHT] + first,
        .work = (struct piece_work *)call->at[ROLE_WORK] + index,
        .adapts = call->op->optimizer.trust > 0 && piece.decays,
    };
}

INLINE float *moment_of(const struct cpu_call *call, enum op_role role,
                        const struct piece_view *view)
{
    return (float *)call->at[role] + view->first;
}

INLINE struct rule rule_at(const struct cpu_call *call, size_t index)
{
    return rule_of(&call->op->optimizer, call->at[ROLE_CONTROLS], call->at[ROLE_PROGRESS],
                   piece_at(call, index));
}

static void each_piece(const struct cpu_call *call, thread_pool_task *task)
{
    struct thread_team team = call->team;

    team.size = (int)MIN_OF((size_t)team.size, DIVIDE_UP(call->op->count, VECTOR_BLOCK));
    thread_team_run(team, call->op->piece_count, task, (void *)call);
}

/* The operation's first phase, unless that is done. Returns whether the second is to follow. */
static bool measure(const struct cpu_call *call, thread_pool_task *task)
{
    if (call->op->phase != OP_PHASE_APPLY)
        each_piece(call, task);
    return call->op->phase != OP_PHASE_MEASURE;
}

/* Each place in a line has a sum of its own, so that vectors of any width give the same bits. */
INLINE float sum_of_squares(const float *values, size_t count, float factor)
{
    float sums[PIECE_LINE] = {0};
    float total = 0;

    for (size_t first = 0; first < count; first += PIECE_LINE) {
#pragma omp simd
        for (size_t i = 0; i < PIECE_LINE; i++) {
            const float value = values[first + i] * factor;

            sums[i] += value * value;
        }
    }

    for (size_t i = 0; i < PIECE_LINE; i++)
        total += sums[i];
    return total;
}

VECTORISED static void measure_gradient(void *context, size_t index, int member)
{
    const struct cpu_call *call = context;
    const struct piece_view view = view_of(call, index);

    (void)member;
    view.work->direction_squares = sum_of_squares(
        view.gradients, view.count, unscaling_of(call->at[ROLE_SCALER], call->at[ROLE_LOSS]));
}

void cpu_advance(const struct cpu_call *call)
{
    const struct piece_work *work = call->at[ROLE_WORK];
    double squares = 0;

    if (call->op->optimizer.clip_norm > 0) {
        if (!measure(call, measure_gradient))
            return;
        for (size_t i = 0; i < call->op->piece_count; i++)
            squares += work[i].direction_squares;
    }
    advance(&call->op->optimizer, call->at[ROLE_SCALER], (float)squares, call->at[ROLE_LOSS],
            call->at[ROLE_PROGRESS]);
}

static void share_trust(const struct cpu_call *call)
{
    for (size_t first = 0; first < call->op->piece_count; first++) {
        const struct op_piece piece = piece_at(call, first);
        struct piece_work *work = (struct piece_work *)call->at[ROLE_WORK] + first;
        double weights = 0;
        double directions = 0;

        if (!piece.decays || piece.tensor_pieces == 0)
            continue;
        for (int i = 0; i < piece.tensor_pieces; i++) {
            weights += work[i].weight_squares;
            directions += work[i].direction_squares;
        }

        const float trust = trust_of(&call->op->optimizer, (float)weights, (float)directions);
        for (int i = 0; i < piece.tensor_pieces; i++)
            work[i].trust = trust;
    }
}

VECTORISED static void lars_measure(void *context, size_t index, int member)
{
    const struct piece_view view = view_of(context, index);
    const struct rule rule = rule_at(context, index);

    (void)member;
    if (!view.adapts)
        return;
    view.work->weight_squares = sum_of_squares(view.weights, view.count, 1);
    view.work->direction_squares = sum_of_squares(view.gradients, view.count, rule.gradient_factor);
}

VECTORISED static void sgd_move(void *context, size_t index, int member)
{
    const struct cpu_call *call = context;
    const struct piece_view view = view_of(call, index);
    const struct rule rule = rule_at(call, index);
    const float trust = view.adapts ? view.work->trust : 1;

    (void)member;
    if (!call->at[ROLE_VELOCITY]) {
#pragma omp simd
        for (size_t i = 0; i < view.count; i++)
            view.weights[i] -=
                rule.rate * (trust * rule_gradient(&rule, view.gradients[i], view.weights[i]));
        return;
    }

    float *velocities = moment_of(call, ROLE_VELOCITY, &view);
#pragma omp simd
    for (size_t i = 0; i < view.count; i++) {
        const float gradient = trust * rule_gradient(&rule, view.gradients[i], view.weights[i]);

        view.weights[i] -= rule.rate * rule_momentum(&rule, gradient, &velocities[i]);
    }
}

void cpu_sgd(const struct cpu_call *call)
{
    if (skips_step(call->at[ROLE_SCALER]))
        return;

    if (call->op->optimizer.trust > 0) {
        if (!measure(call, lars_measure))
            return;
        share_trust(call);
    }
    each_piece(call, sgd_move);
}

/* Renews the moments at one place, and gives the direction there. */
INLINE float adam_at(const struct rule *rule, float gradient, float weight, float *mean,
                     float *square)
{
    rule_moments(rule, rule_gradient(rule, gradient, weight), mean, square);
    return rule_adam_direction(rule, *mean, *square, weight);
}

/* A piece that adapts is only measured, until its tensor's trust ratio is known. */
VECTORISED static void adam_move(void *context, size_t index, int member)
{
    const struct piece_view view = view_of(context, index);
    const struct rule rule = rule_at(context, index);
    float *means = moment_of(context, ROLE_VELOCITY, &view);
    float *squares = moment_of(context, ROLE_SQUARE, &view);
    float directions[PIECE_MAX_LINES * PIECE_LINE];

    (void)member;
    if (!view.adapts) {
#pragma omp simd
        for (size_t i = 0; i < view.count; i++)
            view.weights[i] -= rule.rate * adam_at(&rule, view.gradients[i], view.weights[i],
                                                   &means[i], &squares[i]);
        return;
    }

#pragma omp simd
    for (size_t i = 0; i < view.count; i++)
        directions[i] = adam_at(&rule, view.gradients[i], view.weights[i], &means[i], &squares[i]);
    view.work->weight_squares = sum_of_squares(view.weights, view.count, 1);
    view.work->direction_squares = sum_of_squares(directions, view.count, 1);
}

VECTORISED static void lamb_move(void *context, size_t index, int member)
{
    const struct piece_view view = view_of(context, index);
    const struct rule rule = rule_at(context, index);

    (void)member;
    if (!view.adapts)
        return;

    const float *means = moment_of(context, ROLE_VELOCITY, &view);
    const float *squares = moment_of(context, ROLE_SQUARE, &view);
    const float rate = rule.rate * view.work->trust;
#pragma omp simd
    for (size_t i = 0; i < view.count; i++)
        view.weights[i] -= rate * rule_adam_direction(&rule, means[i], squares[i], view.weights[i]);
}

void cpu_adam(const struct cpu_call *call)
{
    if (skips_step(call->at[ROLE_SCALER]))
        return;

    if (measure(call, adam_move) && call->op->optimizer.trust > 0) {
        share_trust(call);
        each_piece(call, lamb_move);
    }
}
