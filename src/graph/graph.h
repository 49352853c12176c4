/* A graph: typed and shaped values, and the nodes that compute them, in an order that can be run.
 *
 * A value is known by its number, and 0 is none. What a node computes is dense and row-major. A
 * view is another value's memory under other strides, and costs nothing. After a failure nothing
 * more is added and every result is 0, so that a builder needs one check, at its end. */
#ifndef STINT_GRAPH_GRAPH_H
#define STINT_GRAPH_GRAPH_H

#include "backend/op.h"
#include "base/memory.h"

#define ROLE_BIT(role) (UINT64_C(1) << ROLE_##role)

/* Loops over the roles in a set. */
#define EACH_ROLE(role, set)                                                                       \
    for (int role = 0; (set) >> (role) != 0; (role)++) /* NOLINT(bugprone-macro-parentheses) */    \
        if ((set) >> (role)&1)

enum {
    NONE = -1, /* for the index of a node, a layer or a tensor */
    MAX_NODES = 1 << 19
};

struct value {
    struct view view; /* first, so that an operand's view leads back to its value */
    int node;
    int base;             /* the value whose memory it is: itself, unless it is a view */
    int64_t start;        /* of its first element in that */
    struct operand place; /* of a base that does not lie in scratch space */
    bool needs_gradient;
    int copy; /* a dense one that has been made for a kernel, or 0 */
};

struct loss_settings {
    enum op_loss kind;
    float scale;
    float smoothing;
    float delta;
    bool weighs_classes;
    bool sums_weights; /* as op.h has it */
    bool adds_dice;    /* to cross entropy */
    bool is_relative;  /* the norm of the miss over that of the target, in place of MSE */
    struct stint_options custom;
};

struct node {
    const struct operation *operation;
    const char *layer;  /* for messages and profiles */
    int at[ROLE_COUNT]; /* its operands, in the roles that op.h gives them */
    uint64_t shapes;    /* the roles whose operands lend it only their shape */
    uint64_t reads;     /* these two are filled in as it is added */
    uint64_t writes;
    bool backward;
    bool inlined; /* it is computed within the one node that uses it */

    /* Attributes of kernels, as op.h has them. */
    struct window window;
    struct depth depth;
    int groups;
    int heads;
    bool relu, silu, pool, frozen, repeats, first_only, clear, uncentred;
    bool adds; /* onto its ARGUMENT, whose memory its result is */
    enum op_gate gate;
    enum op_reduction reduction;
    float probability;
    float epsilon;
    float scale;
    uint64_t stream; /* tells its random numbers from those of other nodes */
    struct stint_options custom;
    const struct loss_settings *loss;

    /* Attributes of maps, views, and what enters and leaves the graph. */
    enum function function;
    enum function_expression expression;
    bool detaches; /* no gradient passes through it */
    bool accumulates;
    enum element element;
    struct shape shape;
    int64_t starts[MAX_RANK]; /* of a slice; or the order of a permutation */
    int64_t steps[MAX_RANK];
    double constant;
    struct operand place;
    struct operand gradient_place;
};

struct graph {
    struct value *values;
    struct node *nodes;
    int value_count;
    int node_count;
    size_t value_capacity;
    size_t node_capacity;

    enum element activation; /* the type that the tuned kernels take and give */
    bool for_gpu;            /* it may have what op.h allows only there; set before any node */
    bool for_cpu;            /* likewise */
    const char *layer;       /* these two are given to the nodes that are added */
    bool backward;
    struct error *error;
    bool failed;
};

/* Checks a node's inputs, and gives it its results through graph_result(). */
typedef void shape_rule(struct graph *graph, struct node *node);

/* Adds nodes for the gradients of a node's inputs, and lists those by role. */
typedef void gradient_rule(struct graph *graph, const struct node *node, int dy, int *gradients);

/* The one definition of an operation. */
struct operation {
    enum op_kind kernel; /* OP_KINDS for what needs none of its own */
    shape_rule *shape;
    gradient_rule *gradient; /* NULL if its results are constants to the backward pass */
    uint64_t optional;       /* results that its kernel can leave out */

    /* For a gradient that has a kernel: its operation, and what that reads besides DY. */
    const struct operation *back;
    uint64_t kept;
};

struct graph *graph_create(enum precision precision, struct error *error);
void graph_destroy(struct graph *graph);

/* Ends the building with a message about bad input, unless it has ended already. Returns 0. */
int graph_fail(struct graph *graph, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds the node as it is and fills in its results, of which it returns Y, or else DX. The builders
 * in ops/ also see to it that the inputs have the layouts and types that the kernel takes. */
int graph_append(struct graph *graph, struct node *node);

/* For a shape rule: a dense result, or a view that starts so many elements into value `of`. */
int graph_result(struct graph *graph, struct node *node, enum op_role role, enum element element,
                 struct shape shape);
int graph_view_result(struct graph *graph, struct node *node, enum op_role role, int of,
                      struct view view, int64_t start);

/* As graph_result(), but a node that `adds` gets the memory of its ARGUMENT, which is dense. */
int graph_result_or_sum(struct graph *graph, struct node *node, enum op_role role,
                        enum element element, struct shape shape);

static inline struct shape graph_shape(const struct graph *graph, int value)
{
    return graph->values[value].view.shape;
}

static inline enum element graph_element(const struct graph *graph, int value)
{
    return graph->values[value].view.element;
}

static inline int64_t graph_count(const struct graph *graph, int value)
{
    return shape_count(&graph->values[value].view.shape);
}

/* The node that made a value, if it is of that operation; valid until the next is added. */
static inline const struct node *graph_maker(const struct graph *graph, int value,
                                             const struct operation *operation)
{
    const struct node *node = value ? &graph->nodes[graph->values[value].node] : NULL;

    return node && node->operation == operation ? node : NULL;
}

#define SHAPE(...)                                                                                 \
    ((struct shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

bool shape_equal(struct shape first, struct shape second);

/* "[8, 3, 224, 224]" */
struct shape_text {
    char text[MAX_RANK * 22 + 3];
};

struct shape_text shape_text(struct shape shape);

#endif
