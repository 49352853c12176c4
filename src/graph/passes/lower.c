#include "graph/passes/lower.h"

#include "base/random.h"
#include "graph/ops/kernels.h"
#include "graph/passes/rewrite.h"

#include <stdlib.h>

struct lowering {
    struct graph *graph;
    const struct use *uses;
    struct lowered *lowered;
    uint64_t seed;
};

static struct operand operand_of(const struct graph *graph, int value)
{
    const struct value *own = &graph->values[value];
    const struct operand place = graph->values[own->base].place;

    return (struct operand){place.space == SPACE_NONE ? SPACE_SCRATCH : place.space,
                            place.offset + (size_t)own->start * element_bytes(own->view.element),
                            &own->view};
}

static void emit(struct lowering *lowering, const struct node *node, struct op *op)
{
    struct lowered *lowered = lowering->lowered;
    struct graph *graph = lowering->graph;

    graph->failed =
        graph->failed || memory_reserve(&lowered->ops, &lowered->capacity, lowered->op_count + 1,
                                        sizeof *op, graph->error) < 0;
    if (graph->failed)
        return;

    op->layer = node->layer;
    lowered->ops[lowered->op_count++] = *op;
    if (!node->backward)
        lowered->forward_count = lowered->op_count;
}

static uint8_t add_step(const struct graph *graph, struct op *op, const struct node *node);

/* The register of a map that has the value. */
static uint8_t add_register(const struct graph *graph, struct op *op, int value)
{
    const struct node *maker = &graph->nodes[graph->values[value].node];
    struct op_map *map = &op->map;
    int i = 0;

    if (maker->inlined)
        return add_step(graph, op, maker);
    if (graph_is_constant(graph, value)) {
        map->constants[map->constant_count] = (float)graph_constant(graph, value);
        return (uint8_t)(MAP_FIRST_CONSTANT + map->constant_count++);
    }

    while (i < map->argument_count &&
           op->operands[ROLE_ARGUMENT + i].view != &graph->values[value].view)
        i++;
    op->operands[ROLE_ARGUMENT + i] = operand_of(graph, value);
    map->argument_count = MAX_OF(map->argument_count, i + 1);
    return (uint8_t)i;
}

static uint8_t add_step(const struct graph *graph, struct op *op, const struct node *node)
{
    const int *variables = node->at + ROLE_ARGUMENT;
    struct map_step step = {node->function, node->expression};
    uint8_t any = 0;

    for (int i = 0; i < VARIABLE_COUNT; i++) {
        if (variables[i])
            any = step.registers[i] = add_register(graph, op, variables[i]);
    }
    for (int i = 0; i < VARIABLE_COUNT; i++)
        step.registers[i] = variables[i] ? step.registers[i] : any;
    op->map.steps[op->map.step_count] = step;
    return (uint8_t)(MAP_FIRST_STEP + op->map.step_count++);
}

static void lower_map(struct lowering *lowering, const struct node *node, int result)
{
    struct op op = {.kind = OP_MAP, .operands[ROLE_Y] = operand_of(lowering->graph, result)};

    add_step(lowering->graph, &op, node);
    emit(lowering, node, &op);
}

/* The copy of X vanishes if the memory planner gives Y its place. */
static void lower_insert(struct lowering *lowering, struct node node)
{
    const int part = node.at[ROLE_ARGUMENT];

    node.function = FUNCTION_IDENTITY;
    node.at[ROLE_ARGUMENT] = node.at[ROLE_X];
    if (node.reads & ROLE_BIT(X))
        lower_map(lowering, &node, node.at[ROLE_Y]);

    node.function = node.accumulates ? FUNCTION_ADD : FUNCTION_IDENTITY;
    node.at[ROLE_ARGUMENT] = part;
    node.at[ROLE_ARGUMENT + 1] = node.accumulates ? node.at[ROLE_WORK] : 0;
    lower_map(lowering, &node, node.at[ROLE_WORK]);
}

/* The first axis is the samples, and the last the channels. */
static struct extent extent_of(struct graph *graph, int value)
{
    const struct shape shape = graph_shape(graph, value);
    const int last = shape.rank - 1;

    if (shape_span(&shape, 0, last) > INT32_MAX)
        graph_fail(graph, "a slot has more than the limit of 2^31 pixels; lower train.micro_batch");
    return (struct extent){
        last > 0 ? (int)shape.extents[0] : 1, (int)shape_span(&shape, 1, last - 1),
        last > 1 ? (int)shape.extents[last - 1] : 1, last >= 0 ? (int)shape.extents[last] : 1};
}

static void set_loss(const struct graph *graph, const struct node *node, struct op *op)
{
    op->loss = node->loss->kind;
    op->scale = node->loss->scale;
    op->smoothing = node->loss->smoothing;
    op->delta = node->loss->delta;
    op->custom = node->loss->custom;
    op->source = graph_element(graph, node->at[ROLE_TARGET]);
    op->sums_weights = node->loss->sums_weights;
}

static void lower_kernel(struct lowering *lowering, const struct node *node)
{
    struct graph *graph = lowering->graph;
    const int *at = node->at;
    struct random_stream random = random_stream(
        lowering->seed, node->custom.part ? RANDOM_USER : RANDOM_DROPOUT, node->stream, 0);
    struct op op = {
        .kind = node->operation->kernel,
        .window = node->window,
        .depth = node->depth,
        .groups = node->groups,
        .relu = node->relu,
        .silu = node->silu,
        .pool = node->pool,
        .frozen = node->frozen,
        .repeats = node->repeats,
        .clear = node->clear,
        .adds = node->adds,
        .uncentred = node->uncentred,
        .gate = node->gate,
        .heads = node->heads,
        .first_only = node->first_only,
        .probability = node->probability,
        .seed = random_word(&random),
        .source = graph_element(graph, at[ROLE_X]),
        .epsilon = node->epsilon,
        .scale = node->scale,
        .custom = node->custom,
        .reduction = node->reduction,
    };

    if (!op_is_generic(&op)) {
        op.in = extent_of(graph, at[ROLE_X]);
        op.out = extent_of(graph, at[at[ROLE_DY] ? ROLE_DY : at[ROLE_Y] ? ROLE_Y : ROLE_X]);
    }
    if (node->loss)
        set_loss(graph, node, &op);
    EACH_ROLE (role, (node->reads | node->writes) & ~(node->adds * ROLE_BIT(ARGUMENT))) {
        if (lowering->uses[at[role]].count > 0 || !(node->operation->optional >> role & 1))
            op.operands[role] = operand_of(graph, at[role]);
    }

    const struct node *maker = &graph->nodes[graph->values[graph->values[at[ROLE_X]].base].node];
    if (op.kind == OP_REDUCE && maker->inlined) {
        add_step(graph, &op, maker);
        op.operands[ROLE_X].space = SPACE_NONE;
    }
    emit(lowering, node, &op);
}

/* A value that is stored whole is computed where it is to lie, if its kernel can write there. */
static void place_output(struct graph *graph, struct node *store)
{
    const struct value *value = &graph->values[store->at[ROLE_ARGUMENT]];
    struct value *base = &graph->values[value->base];

    store->inlined = base->place.space == SPACE_NONE &&
                     graph_is_dense(graph, store->at[ROLE_ARGUMENT], ELEMENT_F32) &&
                     shape_count(&value->view.shape) == shape_count(&base->view.shape) &&
                     (store->place.space == SPACE_RESULT || graph->nodes[base->node].loss);
    if (store->inlined)
        base->place = store->place;
}

void pass_lower(struct graph *graph, uint64_t seed, struct lowered *lowered)
{
    struct use *uses = pass_find_uses(graph);
    struct lowering lowering = {graph, uses, lowered, seed};

    for (int i = 0; uses && i < graph->node_count; i++) {
        if (graph->nodes[i].operation == &store_operation)
            place_output(graph, &graph->nodes[i]);
    }
    for (int i = 0; uses && i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];

        if (node->inlined)
            continue;
        if (node->operation == &map_operation || node->operation == &store_operation)
            lower_map(&lowering, node, node->at[ROLE_Y]);
        else if (node->operation == &insert_operation)
            lower_insert(&lowering, *node);
        else if (node->operation->kernel != OP_KINDS)
            lower_kernel(&lowering, node);
    }
    free(uses);
}
