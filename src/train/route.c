#include "train/route.h"

#include <limits.h>

struct factors {
    int count;
    int fans[ROUTE_MOST_LEGS];
    int sum; /* INT_MAX if there are none */
};

/* Those with the least sum, which means the fewest messages. */
static struct factors factor_into(int number, int count)
{
    struct factors best = {.sum = count == 0 && number == 1 ? 0 : INT_MAX};

    for (int fan = 2; count > 0 && fan <= MIN_OF(number, ROUTE_MOST_FAN); fan++) {
        if (number % fan != 0)
            continue;

        const struct factors rest = factor_into(number / fan, count - 1);
        if (rest.sum != INT_MAX && rest.sum + fan < best.sum) {
            best = rest;
            best.fans[best.count++] = fan;
            best.sum += fan;
        }
    }
    return best;
}

/* In as few legs as can be. */
static struct factors factor(int number)
{
    struct factors factors = {.sum = INT_MAX};

    for (int count = 0; count < ROUTE_MOST_LEGS && factors.sum == INT_MAX; count++)
        factors = factor_into(number, count);
    return factors;
}

int route_parts(int ranks)
{
    int parts = ranks;

    while (factor(parts).sum == INT_MAX)
        parts--;
    return parts;
}

/* The ranks that go on after the pairing are numbered anew, as seats. */
struct seating {
    int slots;
    int ranks;
    int pairs;
};

static int rank_in(const struct seating *seating, int seat)
{
    return seat + MIN_OF(seat, seating->pairs);
}

static struct span slots_between(const struct seating *seating, int first_rank, int end_rank)
{
    const struct span all = {0, seating->slots};

    return (struct span){span_share(all, seating->ranks, first_rank).first,
                         span_share(all, seating->ranks, end_rank).first};
}

struct route route_plan(int slots, int ranks, int rank)
{
    struct route route = {.parts = route_parts(ranks)};
    const struct factors factors = factor(route.parts);
    const struct seating seating = {slots, ranks, ranks - route.parts};
    const int seat = MAX_OF(rank / 2, rank - seating.pairs);
    struct span part = {0, route.parts};
    const int lower = rank_in(&seating, seat);
    const struct span seat_slots = slots_between(&seating, lower, rank_in(&seating, seat + 1));

    if (seat < seating.pairs)
        route.legs[route.leg_count++] = (struct leg){
            .size = 2,
            .self = rank - lower,
            .members = {{lower, slots_between(&seating, lower, lower + 1), part},
                        {lower + 1, slots_between(&seating, lower + 1, lower + 2), {0, 0}}}};
    else if (seating.pairs > 0)
        route.legs[route.leg_count++] = (struct leg){1, 0, {{rank, seat_slots, part}}};

    if (rank != lower) {
        while (route.leg_count <= factors.count)
            route.legs[route.leg_count++] = (struct leg){1, 0, {{rank, seat_slots, {0, 0}}}};
        return route;
    }

    for (int i = 0, stride = 1; i < factors.count; stride *= factors.fans[i++]) {
        struct leg *leg = &route.legs[route.leg_count++];

        leg->size = factors.fans[i];
        leg->self = seat / stride % leg->size;
        for (int m = 0; m < leg->size; m++) {
            const int other = seat + (m - leg->self) * stride;
            const int group = other - other % stride;

            leg->members[m] = (struct member){rank_in(&seating, other),
                                              slots_between(&seating, rank_in(&seating, group),
                                                            rank_in(&seating, group + stride)),
                                              span_share(part, leg->size, m)};
        }
        part = leg->members[leg->self].part;
    }
    return route;
}
