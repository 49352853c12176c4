/* A run's metrics: for each stream, such as "train" or "val", a row of numbers at some steps. */
#ifndef STINT_STORE_METRICS_H
#define STINT_STORE_METRICS_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct metric {
    char name[32];
    double value;
};

struct metrics;

/* With the rows of the file up to `last_step`; with none if `path` is NULL. */
struct metrics *metrics_load(const char *path, int64_t last_step, struct error *error);
void metrics_destroy(struct metrics *metrics);

/* Replaces any of the stream's rows from `step` on. A column that a row lacks is NaN there. */
int metrics_append(struct metrics *metrics, const char *stream, int64_t step,
                   const struct metric *row, size_t count, struct error *error);

/* The same, for a row that is one square matrix. A column's matrices all have one size. */
int metrics_append_matrix(struct metrics *metrics, const char *stream, int64_t step,
                          const char *column, size_t side, const double *values,
                          struct error *error);

int metrics_save(const struct metrics *metrics, const char *path, struct error *error);

#endif
