/* The state of one translation of an exported graph, and the tensors that it has met. Private to
 * src/model/imported/.
 *
 * A PyTorch tensor may be a view of another, and may be changed in place. Here it is a variable
 * that knows its current value in the graph. A write goes through the views to their root, and a
 * view whose root has changed is derived again when it is next read. */
#ifndef STINT_MODEL_IMPORTED_IMPORTER_H
#define STINT_MODEL_IMPORTED_IMPORTER_H

#include "graph/ops/generic.h"
#include "model/exported/exported.h"

#include <setjmp.h>

enum variable_kind {
    VARIABLE_ROOT,
    VARIABLE_NUMBER,
    VARIABLE_PERMUTED, /* the rest are views of their parent */
    VARIABLE_RESHAPED,
    VARIABLE_SLICED,
    VARIABLE_BROADCAST,
    VARIABLE_DETACHED
};

/* Known by its number. 0 is none, and also stands for a tensor without elements. */
struct variable {
    enum variable_kind kind;
    int value;
    double number;
    int parent;
    int root;
    int depth;   /* views between it and its root */
    int version; /* how often its root had been written when `value` was its value */
    struct order order;
    struct box box;       /* or the shape alone */
    const json_t *record; /* its VALUE in the file, if it has one */
    const char *dtype;    /* NULL for fp32 */
    bool frozen;          /* a buffer that training leaves alone */

    /* A copy of what in PyTorch is a view of that root, as it was in that version. */
    int original;
    int original_version;

    /* A running statistic that is yet to move towards this value. */
    int statistic;
    double momentum;
};

/* What a translation finds out about the loss of a language model that is given the targets. */
struct own_token_loss {
    int targets; /* 0 for any other model */
    int loss;    /* a plain mean of their cross entropies, or 0 */
    int logits;  /* of that, with the classes last */
};

struct importer {
    struct graph *graph;
    int samples;
    bool training;     /* the graph is run with batch statistics and dropout */
    bool derives;      /* evaluation is derived from the graph of training */
    bool derandomizes; /* as exported/types.h defines it for the check batch */

    /* It gets tiled attention and exact outer products, which would change the bits of others. */
    bool is_language_model;

    struct variable *variables;
    size_t variable_count;
    size_t variable_capacity;
    json_t *names; /* of the file's values, each with its variable's number */
    uint64_t streams;
    struct own_token_loss *token_loss;

    /* Gives the variable for a name that has none yet: one of the model's tensors. */
    int (*load)(struct importer *importer, const char *name);

    /* The node at hand. */
    json_t *node;
    uint64_t read_arguments;
    bool no_grad;
    int *list; /* room for its rule's use */
    size_t list_capacity;
    bool unsupported; /* it has failed for that reason, and not for its shapes */
    jmp_buf escape;
};

static inline const char *imported_layer_name(const json_t *node)
{
    const char *module = exported_text(node, "module");

    return module[0] ? module : "model";
}

/* Both leave the node's rule through `escape`, with a failure in the graph. So does any function
 * here that finds one there, so a rule never sees the shape of a value that is none. */
_Noreturn void import_refuse(struct importer *importer, const char *format, ...) PRINTF_LIKE(2, 3);
_Noreturn void import_escape(struct importer *importer);

struct shape shape_of(struct importer *importer, int value);

static inline int rank_of(struct importer *importer, int value)
{
    return shape_of(importer, value).rank;
}

/* It refuses a value with fewer or more axes. */
struct shape shape_with_rank(struct importer *importer, int value, int least, int most);

/* An axis as PyTorch numbers it, from the end if below 0. */
int axis_of(struct importer *importer, int64_t axis, int rank);
struct shape shape_insert(struct importer *importer, struct shape shape, int axis, int64_t extent);
struct shape shape_remove(struct shape shape, int axis);

/* The order that moves one axis to another place. */
struct order order_moving(int rank, int from, int to);
int move_axis(struct importer *importer, int value, int from, int to);

/* Room for so many integers, until the next call. */
int *import_list(struct importer *importer, size_t count);

int variable_create(struct importer *importer, struct variable variable);
int variable_read(struct importer *importer, int variable);
void variable_write(struct importer *importer, int variable, int value);

/* For a result that is a view in PyTorch and a copy here: a write to one is refused if it would
 * have to reach the other. */
int variable_copying(struct importer *importer, int value, int viewed);

static inline int variable_of(struct importer *importer, int value)
{
    return variable_create(importer, (struct variable){.value = value});
}

#endif
