#include "train/exchange.h"

#include <stdlib.h>

/* What the back end's sums need, in floats. */
enum {
    SLICE_ALIGNMENT = 32
};

struct exchange {
    struct backend *backend;
    struct exchange_options options;
    struct term *subtrees; /* the covers of all ranks' slots, in order */
    int *first_subtree;    /* of each rank, and then their number */
    struct transfer *transfers;
    float
        *inbox; /* a slice for each subtree of another rank; zeros, for an idle rank's all-reduce */
};

size_t exchange_granule(int ranks)
{
    return (size_t)ranks * SLICE_ALIGNMENT;
}

static struct span slots_of(const struct exchange_options *options, int rank)
{
    return span_share((struct span){0, options->slots}, options->ranks, rank);
}

int exchange_tree(const struct exchange_options *options, struct span *own)
{
    *own = slots_of(options, options->rank);
    if (options->exact)
        return options->slots;

    *own = (struct span){0, span_size(*own)};
    return own->end;
}

static int cover_size(const struct exchange_options *options, int rank)
{
    struct span cover[TREE_MOST_SPANS];

    return tree_cover(options->slots, slots_of(options, rank), cover);
}

static int foreign_subtrees(const struct exchange_options *options)
{
    int count = 0;

    for (int rank = 0; rank < options->ranks; rank++)
        count += rank == options->rank ? 0 : cover_size(options, rank);
    return count;
}

size_t exchange_inbox_bytes(const struct exchange_options *options)
{
    const size_t bucket_bytes = options->largest_bucket * sizeof(float);

    if (!options->exact)
        return options->rank >= options->slots ? bucket_bytes : 0;
    return bucket_bytes / (size_t)options->ranks * (size_t)foreign_subtrees(options);
}

struct exchange *exchange_create(struct backend *backend, const struct exchange_options *options,
                                 struct error *error)
{
    const size_t ranks = (size_t)options->ranks;
    const size_t own = (size_t)cover_size(options, options->rank);
    const size_t foreign = (size_t)foreign_subtrees(options);
    struct exchange *exchange = memory_allocate(1, sizeof *exchange, error);

    if (!exchange)
        return NULL;

    *exchange = (struct exchange){
        .backend = backend,
        .options = *options,
        .subtrees = memory_allocate(own + foreign, sizeof(struct term), error),
        .first_subtree = memory_allocate(ranks + 1, sizeof(int), error),
        .transfers = memory_allocate(own * ranks + foreign, sizeof(struct transfer), error),
        .inbox = backend->type->allocate(backend, exchange_inbox_bytes(options) + 1, error),
    };
    if (!exchange->subtrees || !exchange->first_subtree || !exchange->transfers ||
        !exchange->inbox) {
        exchange_destroy(exchange);
        return NULL;
    }

    for (int rank = 0; rank < options->ranks; rank++) {
        struct span cover[TREE_MOST_SPANS];
        const int count = tree_cover(options->slots, slots_of(options, rank), cover);

        for (int i = 0; i < count; i++)
            exchange->subtrees[exchange->first_subtree[rank] + i].span = cover[i];
        exchange->first_subtree[rank + 1] = exchange->first_subtree[rank] + count;
    }
    return exchange;
}

void exchange_destroy(struct exchange *exchange)
{
    if (!exchange)
        return;

    exchange->backend->type->release(exchange->backend, exchange->inbox);
    free(exchange->transfers);
    free(exchange->first_subtree);
    free(exchange->subtrees);
    free(exchange);
}

/* Sums each subtree of this rank's cover into its first term, and points the subtree at the bucket
 * there. */
static void sum_own(struct exchange *exchange, const struct term *terms, int term_count,
                    struct bucket bucket)
{
    struct term *subtree = &exchange->subtrees[exchange->first_subtree[exchange->options.rank]];

    for (int first = 0, end = 0; first < term_count; first = end, subtree++) {
        while (end < term_count && terms[end].span.first < subtree->span.end)
            end++;
        tree_sum(exchange->backend, LANE_MAIN, exchange->options.slots, terms + first, end - first,
                 bucket.offset, bucket.count, terms[first].values);
        subtree->values = terms[first].values + bucket.offset;
    }
}

/* Afterwards every subtree points at this rank's slice of its sum. */
static void trade_slices(struct exchange *exchange, size_t slice)
{
    const int ranks = exchange->options.ranks;
    const int self = exchange->options.rank;
    const int *first = exchange->first_subtree;
    struct term *subtrees = exchange->subtrees;
    float *inbox = exchange->inbox;
    size_t count = 0;

    /* Each rank starts with its neighbours, so that they do not all send to one at once. */
    for (int distance = 1; distance < ranks; distance++) {
        const int from = (self + ranks - distance) % ranks;
        const int to = (self + distance) % ranks;

        for (int i = first[from]; i < first[from + 1]; i++, inbox += slice) {
            subtrees[i].values = inbox;
            exchange->transfers[count++] = (struct transfer){from, true, inbox, slice};
        }
        for (int i = first[self]; i < first[self + 1]; i++)
            exchange->transfers[count++] =
                (struct transfer){to, false, subtrees[i].values + (size_t)to * slice, slice};
    }
    exchange->backend->type->transfer(exchange->backend, exchange->transfers, count);

    for (int i = first[self]; i < first[self + 1]; i++)
        subtrees[i].values += (size_t)self * slice;
}

static void exchange_natively(struct exchange *exchange, const struct term *terms, int term_count,
                              struct bucket bucket, float *total)
{
    struct backend *backend = exchange->backend;
    const struct term zeros = {{0, 1}, exchange->inbox};

    if (term_count > 0)
        tree_sum(backend, LANE_MAIN, terms[term_count - 1].span.end, terms, term_count,
                 bucket.offset, bucket.count, total);
    else
        tree_sum(backend, LANE_MAIN, 1, &zeros, 1, 0, bucket.count, total + bucket.offset);

    if (exchange->options.ranks > 1)
        backend->type->all_reduce(backend, total + bucket.offset, bucket.count);
}

void exchange_bucket(struct exchange *exchange, const struct term *terms, int term_count,
                     struct bucket bucket, float *total)
{
    const struct exchange_options *options = &exchange->options;
    struct backend *backend = exchange->backend;
    const size_t slice = bucket.count / (size_t)options->ranks;

    if (!options->exact) {
        exchange_natively(exchange, terms, term_count, bucket, total);
        return;
    }

    sum_own(exchange, terms, term_count, bucket);
    if (options->ranks == 1)
        return;

    trade_slices(exchange, slice);
    tree_sum(backend, LANE_MAIN, options->slots, exchange->subtrees,
             exchange->first_subtree[options->ranks], 0, slice,
             total + bucket.offset + (size_t)options->rank * slice);
    backend->type->gather(backend, total + bucket.offset, slice);
}
