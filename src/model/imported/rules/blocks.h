/* What several families of rules build on. Shapes and axes are PyTorch's. */
#ifndef STINT_MODEL_IMPORTED_RULES_BLOCKS_H
#define STINT_MODEL_IMPORTED_RULES_BLOCKS_H

#include "graph/ops/normalize.h"
#include "model/imported/rules/rules.h"

/* Sets of axes are bits. What is reduced stays, with an extent of 1. */
static inline unsigned axes_from(int first, int end)
{
    return (1U << end) - (1U << first);
}

int64_t count_over(struct shape shape, unsigned axes);
int sum_over(struct importer *importer, int value, unsigned axes);

int log_sum_exp(struct importer *importer, int value, unsigned axes);

int unsqueezed(struct importer *importer, int value, int axis);
int squeezed(struct importer *importer, int value, int axis);

/* The value with axes of extent 1 after its own, so that it has `rank`. */
int with_rank(struct importer *importer, int value, int rank);

/* The index's axes take the place of `axis`. */
int take(struct importer *importer, int value, int axis, int index);

/* As torch.gather and scatter_add into zeros. Apart from `axis`, the index broadcasts to the value.
 */
int gather_along(struct importer *importer, int value, int axis, int index);
int scatter_along(struct importer *importer, int value, int axis, int index, int64_t rows);

/* What a function of the last axis alone needs, to work on data as it lies: the value's order, if
 * that leaves the last axis last, and else none. */
struct order order_of_rows(struct importer *importer, int value);

/* `bias` may be 0. */
int linear(struct importer *importer, int x, int weight, int bias);

int dropout(struct importer *importer, int value, double probability);

#endif
