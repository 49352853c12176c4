#include "train/residency.h"

#include <stdlib.h>
#include <string.h>

/* Weights that are used again so few stages later stay: gathering them anew would take the same
 * room. */
enum {
    MAX_GAP = 2
};

struct planner {
    struct residency *residency;
    const struct plan *plan;
    const struct model *model;
    const struct sharding *sharding;
    size_t pass_start; /* the first stage of the pass under way: training's, or evaluation's own */
};

static struct stays *stays_of(const struct planner *planner, struct operand operand)
{
    if (operand.space == SPACE_STATE)
        return &planner->residency->weights;
    return operand.space == SPACE_RESULT ? &planner->residency->results : NULL;
}

static size_t bucket_of(const struct planner *planner, struct operand operand)
{
    const size_t offset = operand.offset / sizeof(float);

    return operand.space == SPACE_RESULT && offset >= planner->model->running_end
               ? planner->sharding->bucket_count
               : sharding_bucket(planner->sharding, offset);
}

static size_t bucket_start(const struct planner *planner, size_t bucket)
{
    return bucket == planner->sharding->bucket_count ? planner->model->running_end
                                                     : *sharding_cuts(planner->sharding, bucket);
}

/* The operand's latest stay that began in this pass, and no later than that stage; or NULL. */
static struct stay *latest(const struct planner *planner, struct operand operand, size_t stage)
{
    const struct stays *stays = stays_of(planner, operand);
    const size_t bucket = bucket_of(planner, operand);

    for (size_t i = stays->count; i-- > 0 && stays->list[i].first >= planner->pass_start;) {
        if (stays->list[i].bucket == bucket && stays->list[i].first <= stage)
            return &stays->list[i];
    }
    return NULL;
}

/* The stay that can go on to serve the operand in that stage, or NULL. */
static struct stay *resident(const struct planner *planner, struct operand operand, size_t stage)
{
    struct stay *stay = latest(planner, operand, stage);
    const bool expires = operand.space == SPACE_STATE && planner->sharding->mode == SHARD_ALL;

    return stay && expires && stay->last + MAX_GAP < stage ? NULL : stay;
}

static bool begins_stage(const struct planner *planner, size_t index)
{
    const struct plan *plan = planner->plan;
    const struct operand *operands = plan->ops[index].operands;
    const size_t stage = planner->residency->stage_count - 1;

    if (index == 0 || index == plan->forward_count || index == plan->step_count)
        return true;

    for (int role = 0; role < ROLE_COUNT; role++) {
        const struct stays *stays = stays_of(planner, operands[role]);

        if (stays && stays->count > 0 && stays->list[stays->count - 1].first == stage &&
            !resident(planner, operands[role], stage))
            return true;
    }
    return false;
}

static int use(const struct planner *planner, struct operand operand, struct error *error)
{
    const struct sharding *sharding = planner->sharding;
    const size_t stage = planner->residency->stage_count - 1;
    const size_t bucket = bucket_of(planner, operand);
    struct stays *stays = stays_of(planner, operand);
    struct stay *stay = resident(planner, operand, stage);

    if (stay) {
        stay->last = stage;
        return 0;
    }
    if (memory_reserve(&stays->list, &stays->capacity, stays->count + 1, sizeof *stay, error) < 0)
        return -1;

    const size_t floats = bucket == sharding->bucket_count ? LOSS_FLOATS
                                                           : *sharding_cuts(sharding, bucket + 1) -
                                                                 bucket_start(planner, bucket);
    if (operand.space == SPACE_STATE && planner->pass_start == 0)
        planner->residency->round_floats += floats;
    stays->list[stays->count++] = (struct stay){bucket, floats, stage, stage};
    return 0;
}

static int cut_stages(struct planner *planner, struct error *error)
{
    struct residency *residency = planner->residency;
    const struct plan *plan = planner->plan;

    for (size_t i = 0; i < plan->op_count; i++) {
        if (i == plan->step_count)
            planner->pass_start = residency->stage_count;
        if (begins_stage(planner, i))
            residency->starts[residency->stage_count++] = i;
        for (int role = 0; role < ROLE_COUNT; role++) {
            const struct operand operand = plan->ops[i].operands[role];

            if (stays_of(planner, operand) && use(planner, operand, error) < 0)
                return -1;
        }
    }
    residency->starts[residency->stage_count] = plan->op_count;
    planner->pass_start = 0;
    return 0;
}

/* Each takes the lowest place that is free. A stay also has its place for the stage in which it is
 * under way between the ranks, so two can share one only if a whole stage lies between them. */
static void place_stays(struct stays *stays)
{
    for (struct stay *stay = stays->list; stay < stays->list + stays->count; stay++) {
        for (const struct stay *other = stays->list; other < stay;) {
            const bool collides = other->last + 1 >= stay->first &&
                                  other->place < stay->place + stay->floats &&
                                  stay->place < other->place + other->floats;

            if (collides)
                stay->place = other->place + other->floats;
            other = collides ? stays->list : other + 1;
        }
        stays->floats = MAX_OF(stays->floats, stay->place + stay->floats);
    }
}

static void place_weights(const struct planner *planner)
{
    struct stays *weights = &planner->residency->weights;

    if (planner->sharding->mode == SHARD_ALL) {
        place_stays(weights);
        return;
    }
    for (size_t i = 0; i < weights->count; i++)
        weights->list[i].place = bucket_start(planner, weights->list[i].bucket);
    weights->floats = planner->model->state_count;
}

static void move_operands(const struct planner *planner, struct op *op, size_t stage)
{
    for (struct operand *operand = op->operands; operand < op->operands + ROLE_COUNT; operand++) {
        if (!stays_of(planner, *operand))
            continue;

        const struct stay *stay = latest(planner, *operand, stage);
        operand->offset -= bucket_start(planner, stay->bucket) * sizeof(float);
        operand->offset += stay->place * sizeof(float);
        if (operand->space == SPACE_STATE)
            operand->space = SPACE_GATHERED;
    }
}

/* Only the stages of its bucket's stay can. */
static bool writes(const struct planner *planner, const struct stay *stay,
                   const struct tensor *tensor)
{
    const size_t *starts = planner->residency->starts;

    for (size_t i = starts[stay->first]; i < starts[stay->last + 1]; i++) {
        for (int role = 0; role < ROLE_COUNT; role++) {
            const struct operand operand = planner->plan->ops[i].operands[role];
            const size_t offset = operand.offset / sizeof(float);

            if (operand.space == SPACE_RESULT && offset >= tensor->offset &&
                offset < tensor->offset + tensor->count)
                return true;
        }
    }
    return false;
}

/* The optimizer reads a tensor's padding, and expects zeros there. */
static void add_blank(const struct planner *planner, const struct tensor *tensor, size_t last_stage)
{
    struct residency *residency = planner->residency;
    const size_t line = OP_ALIGNMENT / sizeof(float);
    const struct stay *stay =
        latest(planner, (struct operand){SPACE_RESULT, tensor->offset * sizeof(float)}, last_stage);

    if (!stay)
        return;

    const size_t first = writes(planner, stay, tensor) ? tensor->count / line * line : 0;
    const size_t place = stay->place + tensor->offset - bucket_start(planner, stay->bucket);
    if (first < tensor->count)
        residency->blanks[residency->blank_count++] =
            (struct blank){stay->first, place + first, ROUND_UP(tensor->count, line) - first};
}

static void list_blanks(const struct planner *planner)
{
    const struct model *model = planner->model;
    const struct op_range training = {0, planner->plan->step_count};
    const size_t last_stage = residency_stages(planner->residency, training).end - 1;

    for (int i = 0; i < model->tensor_count; i++) {
        if (model->tensors[i].offset < model->running_end)
            add_blank(planner, &model->tensors[i], last_stage);
    }
    add_blank(planner, &(struct tensor){.count = 1, .offset = model->running_end}, last_stage);
}

int residency_plan(struct residency *residency, const struct plan *plan, const struct model *model,
                   const struct sharding *sharding, struct error *error)
{
    struct planner planner = {residency, plan, model, sharding};

    *residency = (struct residency){
        .ops = memory_allocate(plan->op_count, sizeof *plan->ops, error),
        .starts = memory_allocate(plan->op_count + 1, sizeof(size_t), error),
        .blanks = memory_allocate((size_t)model->tensor_count + 1, sizeof(struct blank), error),
    };
    if (!residency->ops || !residency->starts || !residency->blanks ||
        cut_stages(&planner, error) < 0)
        return -1;

    place_weights(&planner);
    place_stays(&residency->results);
    list_blanks(&planner);
    memcpy(residency->ops, plan->ops, plan->op_count * sizeof *plan->ops);
    for (size_t stage = 0; stage < residency->stage_count; stage++) {
        for (size_t i = residency->starts[stage]; i < residency->starts[stage + 1]; i++)
            move_operands(&planner, &residency->ops[i], stage);
    }
    return 0;
}

void residency_release(struct residency *residency)
{
    free(residency->blanks);
    free(residency->results.list);
    free(residency->weights.list);
    free(residency->starts);
    free(residency->ops);
    *residency = (struct residency){0};
}

struct op_range residency_stages(const struct residency *residency, struct op_range ops)
{
    struct op_range stages = {0, 0};

    while (residency->starts[stages.first] < ops.first)
        stages.first++;
    while (residency->starts[stages.end] < ops.end)
        stages.end++;
    return stages;
}
