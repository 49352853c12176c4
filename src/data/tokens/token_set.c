#include "data/tokens/token_set.h"

#include "base/random.h"
#include "base/text.h"
#include "data/subsample.h"
#include "data/tokens/keys.h"
#include "data/tokens/scan.h"
#include "data/tokens/sequence.h"
#include "data/tokens/unit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

enum {
    HASHED_WINDOWS = 64,             /* part of every fingerprint */
    MAX_SEARCHED_TOKENS = 1000000000 /* for the largest id */
};

struct token_set {
    struct set set;
    struct catalog own; /* empty in a clone, which uses its original's */
    char *characters;   /* NULL in a clone */
    struct sequence sequence;
    bool shifts;
    uint64_t seed;
};

/* The tokens from `first` to before `end`. */
struct stretch {
    int64_t first;
    int64_t end;
};

static struct token_set *tokens_of(const struct set *set)
{
    return (struct token_set *)set;
}

static int64_t kept_windows(const struct set_facts *facts)
{
    return facts->samples - facts->held_samples;
}

/* The tail's first token is never predicted in validation. So a window that ends at the cut can
 * have it as its last target. */
static int64_t kept_end(const struct set_facts *facts, int64_t context)
{
    const int64_t cut = facts->tokens - facts->held_tokens;

    return cut + (facts->held_tokens > 0 && cut % context == 0);
}

/* The part that a window lies in: the held tail, or what is before it. */
static struct stretch part_of_window(const struct set_facts *facts, int64_t window)
{
    return window < kept_windows(facts)
               ? (struct stretch){0, kept_end(facts, sample_context(&facts->shape))}
               : (struct stretch){facts->tokens - facts->held_tokens, facts->tokens};
}

/* Its inputs, and the token after them. */
static struct stretch window_at(const struct set_facts *facts, int64_t window)
{
    const int64_t context = sample_context(&facts->shape);
    const struct stretch part = part_of_window(facts, window);
    const int64_t first =
        part.first +
        (window < kept_windows(facts) ? window : window - kept_windows(facts)) * context;

    return (struct stretch){first, MIN_OF(first + context + 1, part.end)};
}

/* Each epoch after the first moves all windows by one distance, as far as their part goes. */
static struct stretch shift(const struct token_set *tokens, int64_t window, int64_t epoch)
{
    const struct set_facts *facts = tokens->set.facts;
    const struct stretch own = window_at(facts, window);

    if (!tokens->shifts || epoch <= 0)
        return own;

    struct random_stream stream = random_stream(tokens->seed, RANDOM_PATCHES, (uint64_t)epoch, 0);
    const int64_t wanted = (int64_t)random_below(&stream, (uint64_t)sample_context(&facts->shape));
    const int64_t distance = MIN_OF(wanted, part_of_window(facts, window).end - own.end);

    return (struct stretch){own.first + distance, own.end + distance};
}

static int read_window(const struct token_set *tokens, struct stretch window, int32_t *input,
                       int32_t *target, struct error *error)
{
    const int64_t context = sample_context(&tokens->set.facts->shape);
    const int64_t count = window.end - window.first - 1;
    int32_t last;

    if (sequence_read(&tokens->sequence, window.first, count, input, error) < 0 ||
        (target && sequence_read(&tokens->sequence, window.end - 1, 1, &last, error) < 0))
        return -1;

    for (int64_t i = 0; target && i < context; i++) {
        const int32_t next = i + 1 < count ? input[i + 1] : last;

        target[i] = i < count && next >= 0 ? next : TARGET_IGNORED;
    }
    for (int64_t i = 0; i < context; i++)
        input[i] = i < count ? token_id(input[i]) : 0;
    return 0;
}

static int deliver(struct set *set, const struct set_request *request, void *input, void *target,
                   struct error *error)
{
    return read_window(tokens_of(set), shift(tokens_of(set), request->sample, request->epoch),
                       input, target, error);
}

static int read_sample(struct set *set, int64_t sample, set_visitor *visit, void *context,
                       void *target, struct error *error)
{
    const size_t bytes = sample_input_bytes(&set->facts->shape);
    int32_t *input = memory_allocate(1, bytes, error);
    int result =
        input ? read_window(tokens_of(set), window_at(set->facts, sample), input, target, error)
              : -1;

    if (result == 0 && visit)
        result = visit(context, input, bytes, error);
    free(input);
    return result;
}

static int add_to_hash(void *context, const int32_t *tokens, int64_t count)
{
    uint64_t *hash = context;

    *hash = XXH3_64bits_withSeed(tokens, (size_t)count * sizeof *tokens, *hash);
    return 0;
}

/* The last whole window answers for the tokens after it too, which a shift may bring in. */
static int hash_window(const struct sequence *sequence, int64_t sample, uint64_t *hash,
                       struct error *error)
{
    const struct set_facts *facts = &sequence->catalog->summary.facts;
    struct stretch window = window_at(facts, sample);

    if (sample == kept_windows(facts) - 1)
        window.end = part_of_window(facts, sample).end;
    return sequence_visit(sequence, window.first, window.end, add_to_hash, hash, error);
}

static int measure(struct set *set, int64_t sample, uint64_t *digest,
                   struct moments *const *moments, struct error *error)
{
    uint64_t hash = (uint64_t)sample;
    const int result = hash_window(&tokens_of(set)->sequence, sample, &hash, error);

    (void)moments;
    *digest += hash;
    return result;
}

static void blame(struct set *set, int64_t sample, struct error *error)
{
    const int64_t first = window_at(set->facts, sample).first;
    const struct shard *shard = catalog_find(set->catalog, first);

    error_prepend(error, "%s: the window from token %" PRId64 ": ",
                  catalog_path(set->catalog, shard), first - shard->first);
}

static int describe(const struct set *set, struct set_schema *schema, struct error *error)
{
    const char *characters = tokens_of(set)->characters;

    return characters && !(schema->characters = text_format(error, "%s", characters)) ? -1 : 0;
}

static size_t whole_bytes(const struct set *set)
{
    return sequence_whole_bytes(&tokens_of(set)->sequence);
}

static size_t reading_bytes(const struct set *set)
{
    return sequence_reading_bytes(&tokens_of(set)->sequence);
}

static int plan(struct set *set, size_t cache_bytes, struct set_access access, enum set_pace *pace,
                struct error *error)
{
    access.run_samples *= sample_context(&set->facts->shape);
    return sequence_plan(&tokens_of(set)->sequence, cache_bytes, access, pace, error);
}

/* For reading in order, with no cache to speak of. */
static int open_sequence(struct sequence *sequence, const struct catalog *catalog, int vocabulary,
                         struct error *error)
{
    enum set_pace pace;

    *sequence = (struct sequence){.catalog = catalog, .vocabulary = vocabulary};
    return sequence_plan(sequence, 0, (struct set_access){0}, &pace, error);
}

/* What cannot be let go of for lack of memory stays as it is. */
static void rest(struct set *set)
{
    struct error ignored;
    enum set_pace pace;

    if (!tokens_of(set)->sequence.is_whole)
        plan(set, 0, (struct set_access){0}, &pace, &ignored);
    if (set->catalog == &tokens_of(set)->own)
        catalog_reopen(set->catalog, &ignored);
}

static void close_set(struct set *set)
{
    struct token_set *tokens = tokens_of(set);

    sequence_release(&tokens->sequence);
    catalog_release(&tokens->own);
    free(tokens->characters);
    free(tokens);
}

static int begin_reading(struct token_set *tokens, struct error *error)
{
    const struct config *config = tokens->set.options->config;

    tokens->shifts = config && tokens_shift(config);
    tokens->seed = config ? (uint64_t)config_integer(config, "run.seed") : 0;
    return open_sequence(&tokens->sequence, tokens->set.catalog, tokens->set.facts->shape.outputs,
                         error);
}

static struct set *clone_set(const struct set *original, struct error *error)
{
    struct token_set *tokens = memory_allocate(1, sizeof *tokens, error);

    if (!tokens)
        return NULL;

    tokens->set = *original;
    if (begin_reading(tokens, error) == 0)
        return &tokens->set;
    close_set(&tokens->set);
    return NULL;
}

static const struct set_type token_set_type = {
    .close = close_set,
    .read_sample = read_sample,
    .blame = blame,
    .reading_bytes = reading_bytes,
    .deliver = deliver,
    .measure = measure,
    .describe = describe,
    .clone = clone_set,
    .plan = plan,
    .rest = rest,
    .whole_bytes = whole_bytes,
};

/* Examples may have been laid out to begin where the windows do, and then the tail does too. */
static int64_t place_cut(const struct config *config, int64_t tokens, int64_t context)
{
    const double val = config_real(config, "data.split.val");
    const double kept =
        val < 1 ? (double)tokens * (1 - val) : (double)tokens - (val * (double)context + 1);
    const int64_t cut = (int64_t)MAX_OF(kept, 0);

    if (tokens_shift(config) && !config_has(config, "data.train.mask"))
        return cut;
    return val < 1 ? cut - cut % context : ROUND_UP(cut, context);
}

/* The cut stays where training had it, whatever the context is now. */
static int cut_tail(struct catalog *catalog, struct error *error)
{
    struct set_facts *facts = &catalog->summary.facts;
    const struct set_options *options = &catalog->options;
    const double val = config_real(options->config, "data.split.val");
    const int context = catalog->schema ? catalog->schema->trained_context : options->context;

    facts->held_tokens = facts->tokens - place_cut(options->config, facts->tokens, context);
    facts->held_samples = DIVIDE_UP(facts->held_tokens - 1, options->context);
    if (facts->held_tokens >= 2 && facts->tokens - facts->held_tokens >= options->context)
        return 0;
    return error_input(error,
                       "data.split.val is %s, which holds out %s of the %s tokens of %s, and "
                       "leaves %s; %s it",
                       text_real(val).text, text_count(facts->held_tokens).text,
                       text_count(facts->tokens).text, options->path,
                       facts->held_tokens < 2 ? "nothing to validate on" : "less than one window",
                       facts->held_tokens < 2 ? "raise" : "lower");
}

static int cut_windows(struct catalog *catalog, struct error *error)
{
    struct set_facts *facts = &catalog->summary.facts;
    const struct set_options *options = &catalog->options;
    const int64_t least = options->is_training ? options->context + 1 : 2;

    if (facts->tokens < least)
        return error_input(error, "%s has %s token%s, but needs at least %s; %s", options->path,
                           text_count(facts->tokens).text, text_plural(facts->tokens),
                           text_count(least).text,
                           facts->tokens < 2 ? "give it more" : "lower data.context");
    if (options->is_split && cut_tail(catalog, error) < 0)
        return -1;

    const int64_t targets = kept_end(facts, options->context) - 1;
    facts->samples =
        facts->held_samples +
        (options->is_training ? targets / options->context : DIVIDE_UP(targets, options->context));
    facts->input_bytes = facts->samples * options->context * (int64_t)sizeof(int32_t);
    facts->delivers = true;
    return 0;
}

static int note_largest(void *context, const int32_t *tokens, int64_t count)
{
    int32_t largest = *(int32_t *)context;

    for (int64_t i = 0; i < count; i++)
        largest = MAX_OF(largest, token_id(tokens[i]));
    *(int32_t *)context = largest;
    return 0;
}

/* Returns the size of the vocabulary, or -1. */
static int find_vocabulary(const struct catalog *catalog, struct error *error)
{
    const struct set_options *options = &catalog->options;
    const int64_t tokens = catalog->summary.facts.tokens;
    struct sequence sequence;
    int32_t largest = 0;

    if (catalog->schema)
        return catalog->schema->facts.shape.outputs;
    if (options->vocabulary > 0)
        return options->vocabulary;
    if (catalog->summary.stated_classes > 0)
        return (int)catalog->summary.stated_classes;
    if (tokens > MAX_SEARCHED_TOKENS && options->lenient)
        return SET_MAX_CLASSES;
    if (tokens > MAX_SEARCHED_TOKENS)
        return error_input(error,
                           "%s has %s tokens, too many to search for the largest id; set "
                           "data.vocabulary to the size of your tokenizer",
                           options->path, text_count(tokens).text);

    const bool found = open_sequence(&sequence, catalog, SET_MAX_CLASSES, error) == 0 &&
                       sequence_visit(&sequence, 0, tokens, note_largest, &largest, error) == 0;
    sequence_release(&sequence);
    return found ? largest + 1 : -1;
}

static int find_counted(void *context, const int32_t *tokens, int64_t count)
{
    (void)context;
    for (int64_t i = 0; i < count; i++) {
        if (tokens[i] >= 0)
            return 1;
    }
    return 0;
}

/* For the part that this window lies in. */
static int check_mask(const struct sequence *sequence, int64_t window, struct error *error)
{
    const struct catalog *catalog = sequence->catalog;
    const struct stretch part = part_of_window(&catalog->summary.facts, window);
    const int found = sequence_visit(sequence, part.first + 1, part.end, find_counted, NULL, error);

    if (found != 0)
        return MIN_OF(found, 0);
    return error_input(error,
                       "%s: %s is 0 for all of the tokens %s to %s, so none of them counts; store "
                       "1 for the tokens to learn%s",
                       catalog->options.path, catalog->summary.facts.target,
                       text_count(part.first + 1).text, text_count(part.end - 1).text,
                       part.first > 0 ? ", or raise data.split.val" : "");
}

/* A fingerprint has inputs alone, so this adds the mask, the length and the characters. */
static int hash_targets(const struct sequence *sequence, const char *characters, uint64_t *hash,
                        struct error *error)
{
    const struct set_facts *facts = &sequence->catalog->summary.facts;
    const struct subsample subsample = subsample_make(facts->samples, HASHED_WINDOWS);

    *hash = XXH3_64bits_withSeed(characters, characters ? strlen(characters) : 0,
                                 (uint64_t)facts->tokens);
    for (int64_t i = 0; i < subsample.count; i++) {
        if (hash_window(sequence, subsample_sample(&subsample, i), hash, error) < 0)
            return -1;
    }
    return 0;
}

/* Bare ids may stand for anything, and so for the training set's characters too. */
static int check_meaning(const struct token_set *tokens, struct error *error)
{
    const struct set_schema *training = tokens->own.schema;
    const enum token_unit unit = tokens->own.summary.facts.unit;
    const char *path = tokens->own.options.path;

    if (!training || unit == TOKENS_IDS)
        return 0;
    if (unit != training->facts.unit)
        return error_input(error,
                           "%s holds %s, but the training set holds %s; make the tokens of both "
                           "in the same way",
                           path, token_unit_names[unit], token_unit_names[training->facts.unit]);
    if (tokens->characters && strcmp(tokens->characters, training->characters) != 0)
        return error_input(error,
                           "%s numbers its characters otherwise than the training set; pack it "
                           "again with --classes-from and the training set's folder",
                           path);
    return 0;
}

static int make_catalog(struct token_set *tokens, struct error *error)
{
    struct catalog *catalog = &tokens->own;
    struct set_facts *facts = &catalog->summary.facts;
    struct sequence sequence = {0};

    if (tokens_scan(catalog, &tokens->characters, error) < 0 || check_meaning(tokens, error) < 0 ||
        cut_windows(catalog, error) < 0)
        return -1;

    const int vocabulary = find_vocabulary(catalog, error);
    if (vocabulary < 0)
        return -1;
    sample_set_tokens(&facts->shape, catalog->options.context, vocabulary);

    const bool is_sound =
        open_sequence(&sequence, catalog, vocabulary, error) == 0 &&
        check_mask(&sequence, 0, error) == 0 &&
        check_mask(&sequence, facts->samples - 1, error) == 0 &&
        hash_targets(&sequence, tokens->characters, &catalog->summary.target_hash, error) == 0;
    sequence_release(&sequence);
    return is_sound ? 0 : -1;
}

struct set *token_set_open(const struct set_options *options, const struct set_schema *schema,
                           const struct cluster *cluster, struct error *error)
{
    struct token_set *tokens = memory_allocate(1, sizeof *tokens, error);

    if (cluster_agree(cluster, tokens ? 0 : -1, error) < 0 || !tokens) {
        free(tokens);
        return NULL;
    }

    tokens->own.schema = schema;
    tokens->own.options = *options;
    tokens->own.options.no_targets = true;
    if (cluster_agree(cluster, cluster->rank == 0 ? make_catalog(tokens, error) : 0, error) == 0 &&
        catalog_share(&tokens->own, cluster, error) == 0 &&
        cluster_share_text(cluster, &tokens->characters, error) == 0) {
        tokens->set = set_of_catalog(&token_set_type, &tokens->own);
        if (cluster_agree(cluster, begin_reading(tokens, error), error) == 0)
            return &tokens->set;
    }
    close_set(&tokens->set);
    return NULL;
}
