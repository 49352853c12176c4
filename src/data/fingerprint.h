/* Fingerprints of sets. Runs store them, so what goes into one never changes. */
#ifndef STINT_DATA_FINGERPRINT_H
#define STINT_DATA_FINGERPRINT_H

#include "data/set.h"

struct fingerprint {
    char text[128]; /* "60,000 samples, inputs 0123..., targets 4567..." */
};

/* Covers all targets, and all inputs or, in a large set or a source, a subsample of them. */
int fingerprint_take(struct fingerprint *fingerprint, struct set *set, struct error *error);

/* Makes `whole` the fingerprint of several sets, of which `part` is that of the last so far. */
void fingerprint_add(struct fingerprint *whole, const struct fingerprint *part, int parts);

#endif
