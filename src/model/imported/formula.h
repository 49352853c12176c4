/* Element-wise arithmetic as one writes it, for the rules. Private to src/model/imported/. */
#ifndef STINT_MODEL_IMPORTED_FORMULA_H
#define STINT_MODEL_IMPORTED_FORMULA_H

#include "graph/ops/formula.h"
#include "model/imported/importer.h"

enum {
    MAX_EXACT_INTEGER = 1 << 24 /* in fp32, which holds whole numbers too */
};

/* As graph_formula(), but a failure leaves the rule. */
int formula(struct importer *importer, const char *text, const int *values);

#define COMPUTE(text, ...) formula(importer, text, (const int[]){__VA_ARGS__})
#define NUMBER(number) graph_scalar(importer->graph, (double)(number))

/* 0, 1, 2 and so on, along the first of `rank` axes. */
int count_up(struct importer *importer, int64_t count, int rank);

#endif
