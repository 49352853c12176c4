/* Finds a plan for one product. Without a rehearsal, plans are built but never run. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_CHOOSE_H
#define STINT_BACKEND_CUDA_PRODUCT_CHOOSE_H

#include "backend/cuda/product/rehearsal.h"

/* A plan, with the choice that it was built from. Owns both; empty if all zero. */
struct chosen {
    struct product_plan *plan;
    json_t *choice;
};

/* The product that a plan is wanted for. */
struct search {
    const struct provider *provider;
    const struct op *op;
    struct rehearsal *rehearsal;
    json_t *unrepeatable; /* an array, which gets each choice whose bits differed between runs */

    /* A plan that cannot be offered or built is refused, whatever the cause: a driver may be unable
     * to load what cuDNN has compiled. It is for a first choice that the run can do without. */
    bool forgives;
};

/* Each fills an empty `chosen`, or leaves it empty. */
enum outcome choose_given(struct chosen *chosen, const struct search *search, json_t *choice,
                          struct error *error);

/* The first of the provider's choices that works or, if `timed`, the fastest of the first few. */
enum outcome choose_anew(struct chosen *chosen, const struct search *search, bool timed,
                         struct error *error);

void chosen_clear(struct chosen *chosen);

#endif
