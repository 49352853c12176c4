#include "train/exchange/exchange.h"

#include "train/exchange/route.h"

#include <stdlib.h>
#include <string.h>

struct exchange {
    struct backend *backend;
    struct exchange_options options;
    struct route route;
    struct route last_route; /* of the last round, which may have fewer slots */
    struct term *subtrees;   /* those of a leg's members, in order */
    struct transfer *transfers;
    float *inbox; /* a slice for each subtree that comes in; zeros, for an idle rank's all-reduce */

    /* Of the bucket under way: the subtrees that this rank holds, each pointing at the first of the
     * parts that it still has. */
    struct term held[TREE_MAX_SPANS];
    int held_count;
    int first_part;
    int first_slot;     /* of its round, from which a route counts */
    const size_t *cuts; /* NULL if each part has `slice` floats */
    size_t slice;
};

static struct span round_span(const struct exchange_options *options, int round)
{
    const int each = options->round_slots > 0 ? options->round_slots : options->slots;

    return (struct span){round * each, MIN_OF((round + 1) * each, options->slots)};
}

static struct route round_route(const struct exchange_options *options, int round)
{
    return route_plan(options->cluster, span_size(round_span(options, round)));
}

int exchange_rounds(const struct exchange_options *options)
{
    return DIVIDE_UP(options->slots, span_size(round_span(options, 0)));
}

struct span exchange_round_slots(const struct exchange_options *options, int round)
{
    return span_share(round_span(options, round), options->cluster->size,
                      options->cluster->position);
}

int exchange_stack_depth(const struct exchange_options *options)
{
    struct span cover[TREE_MAX_SPANS];
    int most = 0;

    for (int round = 0; round < exchange_rounds(options); round++) {
        const struct span done = {0, round_span(options, round).end};
        const int depth = tree_cover(options->slots, done, cover);

        most = MAX_OF(most, depth);
    }
    return most;
}

/* The subtrees that a member holds before its leg, in a round that begins at that slot. */
static int cover_of(const struct member *member, int slots, int first_slot, struct span *cover)
{
    return tree_cover(
        slots, (struct span){first_slot + member->slots.first, first_slot + member->slots.end},
        cover);
}

size_t exchange_granule(const struct cluster *cluster)
{
    return (size_t)route_parts(cluster) * SUM_ALIGNMENT;
}

int exchange_tree(const struct exchange_options *options, struct span *own)
{
    *own = route_slots(options->cluster, options->slots, options->cluster->position);
    if (options->exact)
        return options->slots;

    *own = (struct span){0, span_size(*own)};
    return own->end;
}

static size_t incoming_parts(const struct route *route, int slots, int first_slot)
{
    struct span cover[TREE_MAX_SPANS];
    size_t parts = 0;

    for (const struct leg *leg = route->legs; leg < route->legs + route->leg_count; leg++) {
        for (int m = 0; m < leg->size; m++) {
            const int subtrees =
                m == leg->self ? 0 : cover_of(&leg->members[m], slots, first_slot, cover);

            parts += (size_t)subtrees * (size_t)span_size(leg->members[leg->self].part);
        }
    }
    return parts;
}

/* Of the route's parts, in the round that brings the most and in all together. */
struct incoming {
    size_t most;
    size_t all;
};

static struct incoming count_incoming(const struct exchange_options *options)
{
    const int last = exchange_rounds(options) - 1;
    const struct route routes[] = {round_route(options, 0), round_route(options, last)};
    struct incoming incoming = {0};

    for (int round = 0; round <= last; round++) {
        const size_t parts = incoming_parts(&routes[round == last], options->slots,
                                            round_span(options, round).first);

        incoming.most = MAX_OF(incoming.most, parts);
        incoming.all += parts;
    }
    return incoming;
}

size_t exchange_inbox_bytes(const struct exchange_options *options)
{
    const size_t bucket_bytes = options->largest_bucket * sizeof(float);

    if (!options->exact)
        return options->cluster->position >= options->slots ? bucket_bytes : 0;
    return bucket_bytes / (size_t)route_parts(options->cluster) * count_incoming(options).most;
}

double exchange_incoming_share(const struct exchange_options *options)
{
    return (double)count_incoming(options).all / route_parts(options->cluster);
}

struct exchange *exchange_create(struct backend *backend, const struct exchange_options *options,
                                 struct error *error)
{
    const size_t max_subtrees = (size_t)(ROUTE_MAX_FAN + 1) * TREE_MAX_SPANS;
    struct exchange *exchange = memory_allocate(1, sizeof *exchange, error);

    if (!exchange)
        return NULL;

    *exchange = (struct exchange){
        .backend = backend,
        .options = *options,
        .route = round_route(options, 0),
        .last_route = round_route(options, exchange_rounds(options) - 1),
        .subtrees = memory_allocate(max_subtrees, sizeof(struct term), error),
        .transfers = memory_allocate(2 * max_subtrees, sizeof(struct transfer), error),
        .inbox = backend->type->allocate(backend, exchange_inbox_bytes(options) + 1, error),
    };
    if (!exchange->subtrees || !exchange->transfers || !exchange->inbox) {
        exchange_destroy(exchange);
        return NULL;
    }
    return exchange;
}

void exchange_destroy(struct exchange *exchange)
{
    if (!exchange)
        return;

    exchange->backend->type->release(exchange->backend, exchange->inbox);
    free(exchange->transfers);
    free(exchange->subtrees);
    free(exchange);
}

/* Sums neighbouring terms into the largest subtrees that they make up, each into its first term,
 * and holds those. */
static void hold(struct exchange *exchange, const struct term *terms, int term_count, size_t offset,
                 size_t count)
{
    const int slots = exchange->options.slots;
    struct span cover[TREE_MAX_SPANS];

    exchange->held_count = 0;
    if (term_count > 0)
        tree_cover(slots, (struct span){terms[0].span.first, terms[term_count - 1].span.end},
                   cover);

    for (int first = 0, end = 0; first < term_count; first = end) {
        const struct span span = cover[exchange->held_count];

        while (end < term_count && terms[end].span.first < span.end)
            end++;
        tree_sum(exchange->backend, STREAM_MAIN, slots, terms + first, end - first, offset, count,
                 terms[first].values);
        exchange->held[exchange->held_count++] = (struct term){span, terms[first].values + offset};
    }
}

/* How many floats those parts of the bucket have. */
static size_t floats_of(const struct exchange *exchange, struct span parts)
{
    return exchange->cuts ? exchange->cuts[parts.end] - exchange->cuts[parts.first]
                          : (size_t)span_size(parts) * exchange->slice;
}

static float *part_of(const struct exchange *exchange, int subtree, struct span part)
{
    return exchange->held[subtree].values +
           floats_of(exchange, (struct span){exchange->first_part, part.first});
}

/* Leaves this rank's part of all the members' subtrees in `subtrees`, and returns their number. */
static int trade(struct exchange *exchange, const struct leg *leg, float **inbox)
{
    const struct span own = leg->members[leg->self].part;
    const size_t own_floats = floats_of(exchange, own);
    size_t transfers = 0;
    int subtrees = 0;

    for (int m = 0; m < leg->size && own_floats > 0; m++) {
        struct span cover[TREE_MAX_SPANS];
        const int count =
            cover_of(&leg->members[m], exchange->options.slots, exchange->first_slot, cover);

        for (int i = 0; i < count; i++) {
            exchange->subtrees[subtrees++] =
                (struct term){cover[i], m == leg->self ? part_of(exchange, i, own) : *inbox};
            if (m != leg->self) {
                exchange->transfers[transfers++] =
                    (struct transfer){leg->members[m].rank, true, *inbox, own_floats};
                *inbox += own_floats;
            }
        }
    }

    /* Each rank starts with its neighbour, so that they do not all send to one at once. */
    for (int distance = 1; distance < leg->size; distance++) {
        const struct member *to = &leg->members[(leg->self + distance) % leg->size];

        for (int i = 0; i < exchange->held_count && floats_of(exchange, to->part) > 0; i++)
            exchange->transfers[transfers++] = (struct transfer){
                to->rank, false, part_of(exchange, i, to->part), floats_of(exchange, to->part)};
    }

    exchange->backend->type->transfer(exchange->backend, exchange->transfers, transfers);
    exchange->first_part = own.first;
    return subtrees;
}

static void share_total(struct exchange *exchange, const struct leg *leg, float *total)
{
    size_t count = 0;

    for (int distance = 1; distance < leg->size; distance++) {
        const struct member *peer = &leg->members[(leg->self + distance) % leg->size];
        const struct span parts[] = {leg->members[leg->self].part, peer->part};

        for (int receive = 0; receive < 2; receive++) {
            if (floats_of(exchange, parts[receive]) > 0)
                exchange->transfers[count++] = (struct transfer){
                    peer->rank, receive,
                    total + floats_of(exchange, (struct span){0, parts[receive].first}),
                    floats_of(exchange, parts[receive])};
        }
    }
    exchange->backend->type->transfer(exchange->backend, exchange->transfers, count);
}

static void exchange_natively(struct exchange *exchange, const struct term *terms, int term_count,
                              struct bucket bucket, float *total)
{
    struct backend *backend = exchange->backend;
    const struct term zeros = {{0, 1}, exchange->inbox};

    if (term_count > 0)
        tree_sum(backend, STREAM_MAIN, terms[term_count - 1].span.end, terms, term_count,
                 bucket.offset, bucket.count, total);
    else
        tree_sum(backend, STREAM_MAIN, 1, &zeros, 1, 0, bucket.count, total + bucket.offset);

    if (exchange->options.cluster->size > 1)
        backend->type->all_reduce(backend, total + bucket.offset, bucket.count);
}

/* Trades what this rank holds along the route. Leaves its slice of the subtrees of all ranks in
 * `subtrees`, and returns their number. */
static int trade_all(struct exchange *exchange, const struct route *route)
{
    float *inbox = exchange->inbox;
    int subtrees = exchange->held_count;

    memcpy(exchange->subtrees, exchange->held, (size_t)subtrees * sizeof *exchange->held);
    exchange->first_part = 0;
    for (int i = 0; i < route->leg_count; i++) {
        const struct leg *leg = &route->legs[i];

        subtrees = trade(exchange, leg, &inbox);
        if (i + 1 < route->leg_count)
            hold(exchange, exchange->subtrees, subtrees, 0,
                 floats_of(exchange, leg->members[leg->self].part));
    }
    return subtrees;
}

static void share_all(struct exchange *exchange, float *total)
{
    for (int leg = exchange->route.leg_count - 1; leg >= 0; leg--)
        share_total(exchange, &exchange->route.legs[leg], total);
}

void exchange_bucket(struct exchange *exchange, const struct term *terms, int term_count,
                     struct bucket bucket, float *total)
{
    const struct exchange_options *options = &exchange->options;
    struct backend *backend = exchange->backend;
    const struct route *route = &exchange->route;
    const size_t slice = exchange->slice = bucket.count / (size_t)route->parts;

    if (!options->exact) {
        exchange_natively(exchange, terms, term_count, bucket, total);
        return;
    }

    hold(exchange, terms, term_count, bucket.offset, bucket.count);
    const int subtrees = trade_all(exchange, route);
    if (subtrees > 0)
        tree_sum(backend, STREAM_MAIN, options->slots, exchange->subtrees, subtrees, 0, slice,
                 total + bucket.offset + (size_t)exchange->first_part * slice);

    /* After one leg, the slices lie in the order of the ranks, as the transport's own gather wants.
     */
    if (backend->type->gather && route->leg_count == 1)
        backend->type->gather(backend, total + bucket.offset, slice);
    else
        share_all(exchange, total + bucket.offset);
}

/* The stack has the largest subtrees before the round, and gets those up to its end. */
static void push(struct exchange *exchange, struct span round, int subtrees, float *const *stack,
                 size_t offset)
{
    const int slots = exchange->options.slots;
    const struct span own = {exchange->first_part, exchange->first_part + 1};
    struct term *terms = exchange->subtrees;
    struct span cover[TREE_MAX_SPANS];
    const int depth = tree_cover(slots, (struct span){0, round.first}, cover);

    memmove(terms + depth, terms, (size_t)subtrees * sizeof *terms);
    for (int i = 0; i < depth; i++)
        terms[i] = (struct term){cover[i], stack[i] + offset};

    const int new_depth = tree_cover(slots, (struct span){0, round.end}, cover);
    for (int i = 0, first = 0, end = 0; i < new_depth; i++, first = end) {
        while (end < depth + subtrees && terms[end].span.first < cover[i].end)
            end++;
        tree_sum(exchange->backend, STREAM_MAIN, slots, terms + first, end - first, 0,
                 floats_of(exchange, own), stack[i] + offset);
    }
}

void exchange_scatter(struct exchange *exchange, int round, const struct term *terms,
                      int term_count, const size_t *cuts, float *const *stack, size_t offset)
{
    const struct span slots = round_span(&exchange->options, round);
    const struct route *route =
        slots.end == exchange->options.slots ? &exchange->last_route : &exchange->route;

    exchange->cuts = cuts;
    exchange->first_slot = slots.first;
    hold(exchange, terms, term_count, 0, cuts[route->parts] - cuts[0]);

    const int subtrees = trade_all(exchange, route);
    if (subtrees > 0)
        push(exchange, slots, subtrees, stack, offset);
}

void exchange_gather(struct exchange *exchange, const size_t *cuts, float *bucket)
{
    exchange->cuts = cuts;
    share_all(exchange, bucket);
}
