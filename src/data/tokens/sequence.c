#include "data/tokens/sequence.h"

#include "base/text.h"

#include <stdlib.h>

enum {
    PAGE_TOKENS = 1 << 16,
    MAX_PAGE_TOKENS = 1 << 22,
    MAX_TOLERATED_REPEATS = 16,
    PIECE_TOKENS = 1 << 14
};

struct page_request {
    const struct sequence *sequence;
    int64_t first;
};

static const struct set_facts *facts_of(const struct sequence *sequence)
{
    return &sequence->catalog->summary.facts;
}

size_t sequence_whole_bytes(const struct sequence *sequence)
{
    return (size_t)facts_of(sequence)->tokens * sizeof(int32_t);
}

/* How many tokens cost little more to read than one. */
static int64_t largest_grain(const struct sequence *sequence)
{
    const struct catalog *catalog = sequence->catalog;
    int64_t largest = 1;

    for (size_t i = 0; i < catalog->shard_count; i++) {
        const struct shard *shard = &catalog->shards[i];

        for (int part = 0; part <= (facts_of(sequence)->target[0] ? PART_TARGET : PART_INPUT);
             part++)
            largest = MAX_OF(largest, MIN_OF(array_grain(&shard->arrays[part]), shard->samples));
    }
    return largest;
}

/* A page, its numbers as doubles, and a chunk before and after it is unpacked. */
size_t sequence_reading_bytes(const struct sequence *sequence)
{
    const int64_t tokens =
        MAX_OF(MAX_OF(sequence->page_tokens, PAGE_TOKENS), largest_grain(sequence));

    return (size_t)tokens * (sizeof(int32_t) + 3 * sizeof(double));
}

/* Pages that are done with linger, so those under way get half of the budget. */
static enum set_pace plan_runs(struct sequence *sequence, size_t budget, struct set_access access)
{
    const int64_t context = sample_context(&facts_of(sequence)->shape);
    const int64_t grain = largest_grain(sequence);
    const int64_t affordable =
        (int64_t)(budget / 2 / sizeof(int32_t)) / MAX_OF(access.live_runs, 1);
    const int64_t page =
        MIN_OF(MIN_OF(MAX_OF(access.run_samples, grain), affordable), MAX_PAGE_TOKENS);
    const bool fits = access.run_samples <= MAX_OF(affordable, context);

    sequence->page_tokens = page > context && (fits || grain > 1) ? page : 0;
    if (grain > MAX_TOLERATED_REPEATS * MAX_OF(MIN_OF(page, access.run_samples), context))
        return SET_REPEATS_WORK;
    if (fits)
        return SET_KEEPS_PACE;
    return grain > 1 ? SET_REPEATS_WORK : SET_READS_SINGLY;
}

int sequence_plan(struct sequence *sequence, size_t budget, struct set_access access,
                  enum set_pace *pace, struct error *error)
{
    const size_t whole_bytes = sequence_whole_bytes(sequence);

    *pace = SET_KEEPS_PACE;
    if (sequence->is_whole && whole_bytes <= budget)
        return 0;

    struct sequence planned = *sequence;
    planned.is_whole = whole_bytes <= budget;
    planned.page_tokens = MIN_OF(MAX_OF(largest_grain(sequence), PAGE_TOKENS), MAX_PAGE_TOKENS);
    if (!planned.is_whole && access.run_samples > 0)
        *pace = plan_runs(&planned, budget, access);

    const size_t pages = planned.page_tokens > 0 ? MIN_OF(budget, whole_bytes) / sizeof(int32_t) /
                                                       (size_t)planned.page_tokens
                                                 : 0;
    planned.cache = cache_create(planned.is_whole ? SIZE_MAX : budget, pages, error);
    if (!planned.cache)
        return -1;

    sequence_release(sequence);
    *sequence = planned;
    return 0;
}

void sequence_release(struct sequence *sequence)
{
    cache_destroy(sequence->cache);
}

static int read_numbers(const struct catalog *catalog, const struct rows *rows, enum part part,
                        double *numbers, struct error *error)
{
    struct open_file *file = catalog_take(catalog, rows->shard, error);

    if (!file)
        return -1;

    const struct array_source source = catalog_source(catalog, rows->shard, part, file);
    return catalog_give_back(
        catalog, file, array_read(&source, rows->first, rows->count, NUMBER_F64, numbers, error),
        error);
}

static int refuse_id(const struct sequence *sequence, const struct rows *rows, int64_t index,
                     double id, struct error *error)
{
    if (id >= 0 && id < SET_MAX_CLASSES)
        error_describe(error, STINT_BAD_INPUT,
                       "is %.0f, but the vocabulary has the ids 0 to %d; tokenize with the "
                       "model's own tokenizer, or check data.vocabulary",
                       id, sequence->vocabulary - 1);
    else if (id < 0)
        error_describe(error, STINT_BAD_INPUT,
                       "is %.0f, but ids begin at 0; to leave tokens out of the loss, keep their "
                       "ids and set %s.mask",
                       id, sequence->catalog->options.key);
    else
        error_describe(error, STINT_BAD_INPUT, "is %.0f, but an id is below %s; check %s.input", id,
                       text_count(SET_MAX_CLASSES).text, sequence->catalog->options.key);
    catalog_blame(sequence->catalog, rows->shard, PART_INPUT, rows->first + index, error);
    return -1;
}

static int read_rows(const struct sequence *sequence, const struct rows *rows, double *numbers,
                     int32_t *tokens, struct error *error)
{
    const struct catalog *catalog = sequence->catalog;

    if (read_numbers(catalog, rows, PART_INPUT, numbers, error) < 0)
        return -1;
    for (int64_t i = 0; i < rows->count; i++) {
        if (!(numbers[i] >= 0 && numbers[i] < sequence->vocabulary))
            return refuse_id(sequence, rows, i, numbers[i], error);
        tokens[i] = (int32_t)numbers[i];
    }
    if (!facts_of(sequence)->target[0])
        return 0;

    if (read_numbers(catalog, rows, PART_TARGET, numbers, error) < 0)
        return -1;
    for (int64_t i = 0; i < rows->count; i++) {
        if (numbers[i] != 0 && numbers[i] != 1) {
            error_describe(error, STINT_BAD_INPUT,
                           "is %g, but a mask has 1 for a token that counts and 0 for one that "
                           "does not; from transformers' labels, store labels != -100",
                           numbers[i]);
            catalog_blame(catalog, rows->shard, PART_TARGET, rows->first + i, error);
            return -1;
        }
        tokens[i] = numbers[i] == 0 ? ~tokens[i] : tokens[i];
    }
    return 0;
}

static int read_files(const struct sequence *sequence, int64_t first, int64_t count,
                      int32_t *tokens, struct error *error)
{
    double *numbers = memory_allocate((size_t)count, sizeof *numbers, error);
    int result = numbers ? 0 : -1;

    for (int64_t done = 0; done < count && result == 0;) {
        const struct shard *shard = catalog_find(sequence->catalog, first + done);
        const int64_t start = first + done - shard->first;
        const struct rows rows = {shard, start, MIN_OF(count - done, shard->samples - start)};

        result = read_rows(sequence, &rows, numbers, tokens + done, error);
        done += rows.count;
    }
    free(numbers);
    return result;
}

static int load_page(void *context, struct page *page, struct error *error)
{
    const struct page_request *request = context;
    const struct sequence *sequence = request->sequence;
    const int64_t count =
        MIN_OF(sequence->page_tokens, facts_of(sequence)->tokens - request->first);
    int32_t *tokens = memory_allocate((size_t)count, sizeof *tokens, error);

    if (!tokens || read_files(sequence, request->first, count, tokens, error) < 0) {
        free(tokens);
        return -1;
    }
    *page = (struct page){(char *)tokens, (size_t)count * sizeof *tokens};
    return 0;
}

int sequence_read(const struct sequence *sequence, int64_t first, int64_t count, int32_t *tokens,
                  struct error *error)
{
    if (sequence->page_tokens == 0)
        return read_files(sequence, first, count, tokens, error);

    for (int64_t done = 0; done < count;) {
        const int64_t skipped = (first + done) % sequence->page_tokens;
        const int64_t taken = MIN_OF(count - done, sequence->page_tokens - skipped);
        struct page_request request = {sequence, first + done - skipped};
        const struct page *page =
            cache_take(sequence->cache, request.first, load_page, &request, error);

        if (!page)
            return -1;
        memcpy(tokens + done, (const int32_t *)page->bytes + skipped,
               (size_t)taken * sizeof *tokens);
        cache_give_back(sequence->cache, page);
        done += taken;
    }
    return 0;
}

int sequence_visit(const struct sequence *sequence, int64_t first, int64_t end,
                   sequence_visitor *visit, void *context, struct error *error)
{
    int32_t tokens[PIECE_TOKENS];

    for (; first < end; first += PIECE_TOKENS) {
        const int64_t count = MIN_OF(end - first, PIECE_TOKENS);

        if (sequence_read(sequence, first, count, tokens, error) < 0)
            return -1;
        if (visit(context, tokens, count))
            return 1;
    }
    return 0;
}
