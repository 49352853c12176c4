/* The exchange's routes for more ranks than a test can start. It prints the table of their traffic
 * that the performance page gives. */
#include "support/unit.h"

#include "base/random.h"
#include "train/route.h"

#include <stdio.h>
#include <stdlib.h>

/* What the busiest rank sends for one bucket, out and back. */
struct traffic {
    int legs;
    int messages;
    double buckets;
};

static bool same_span(struct span first, struct span second)
{
    return first.first == second.first && first.end == second.end;
}

/* The peer must have the very same leg, or one would wait for a message that the other never sends.
 */
static void check_peer(const struct route *peer, const struct leg *leg, int member)
{
    for (const struct leg *other = peer->legs; other < peer->legs + peer->leg_count; other++) {
        bool same = other->size == leg->size && other->self == member;

        for (int m = 0; same && m < leg->size; m++)
            same = other->members[m].rank == leg->members[m].rank &&
                   same_span(other->members[m].slots, leg->members[m].slots) &&
                   same_span(other->members[m].part, leg->members[m].part);
        if (same)
            return;
    }
    fail_msg("rank %d has no such leg", leg->members[member].rank);
}

/* Each leg must begin with what the one before left, and the last must leave every slot. */
static struct traffic follow(const struct route *routes, int slots, int ranks, int rank)
{
    const struct route *route = &routes[rank];
    struct span held = span_share((struct span){0, slots}, ranks, rank);
    struct span part = {0, route->parts};
    struct traffic traffic = {.legs = route->leg_count};

    assert_int_equal(route->leg_count, routes[0].leg_count);
    for (const struct leg *leg = route->legs; leg < route->legs + route->leg_count; leg++) {
        const struct member *self = &leg->members[leg->self];
        struct span cover[TREE_MOST_SPANS];
        const int subtrees = tree_cover(slots, held, cover);

        assert_true(self->rank == rank && same_span(self->slots, held));
        for (int m = 0; m < leg->size; m++) {
            const struct member *member = &leg->members[m];
            const int size = span_size(member->part);

            check_peer(&routes[member->rank], leg, m);
            assert_true(m == 0 || member->slots.first == member[-1].slots.end);
            assert_true(size == 0 || member->part.first == part.first);
            part.first += size;
            if (member != self) {
                traffic.messages += (size > 0) * subtrees + (span_size(self->part) > 0);
                traffic.buckets += (double)(size * subtrees + span_size(self->part)) / route->parts;
            }
        }
        assert_int_equal(span_size(part), 0);
        held = (struct span){leg->members[0].slots.first, leg->members[leg->size - 1].slots.end};
        part = self->part;
    }
    assert_true(span_size(part) == 0 || (span_size(part) == 1 && span_size(held) == slots));
    return traffic;
}

static struct traffic measure(int slots, int ranks)
{
    struct route *routes = calloc((size_t)ranks, sizeof *routes);
    struct traffic most = {0};

    assert_non_null(routes);
    for (int rank = 0; rank < ranks; rank++)
        routes[rank] = route_plan(slots, ranks, rank);
    for (int rank = 0; rank < ranks; rank++) {
        const struct traffic own = follow(routes, slots, ranks, rank);

        most = (struct traffic){MAX_OF(most.legs, own.legs), MAX_OF(most.messages, own.messages),
                                MAX_OF(most.buckets, own.buckets)};
    }
    free(routes);
    return most;
}

TEST(the_routes_of_any_ranks_fit_together)
{
    struct random_stream random = random_stream(1, RANDOM_TESTS, 0, 0);

    for (int ranks = 1; ranks <= 130; ranks++)
        assert_int_equal(measure(1 + (int)random_below(&random, 400), ranks).legs > 1,
                         ranks > ROUTE_MOST_FAN);
}

TEST(a_power_of_two_moves_a_rings_bytes_in_few_messages)
{
    for (int ranks = 2; ranks <= 4096; ranks *= 2) {
        const struct traffic traffic = measure(4096, ranks);

        assert_true(traffic.buckets == 2.0 * (ranks - 1) / ranks);
        assert_in_range(traffic.messages, 2, MIN_OF(2 * (ranks - 1), 124));
    }
}

TEST(no_number_of_ranks_sends_many_messages)
{
    static const int counts[] = {2, 8, 24, 64, 96, 256, 1000, 1024, 4093, 4096};

    printf("ranks  legs  messages  a ring's  buckets  a ring's\n");
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        const int ranks = counts[i];
        const struct traffic traffic = measure(ranks, ranks);

        printf("%5d %5d %9d %9d %8.2f %9.2f\n", ranks, traffic.legs, traffic.messages,
               2 * (ranks - 1), traffic.buckets, 2.0 * (ranks - 1) / ranks);
        assert_in_range(traffic.messages, 2, 300);
        assert_true(traffic.buckets < 4.5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_routes_of_any_ranks_fit_together),
        cmocka_unit_test(a_power_of_two_moves_a_rings_bytes_in_few_messages),
        cmocka_unit_test(no_number_of_ranks_sends_many_messages),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
