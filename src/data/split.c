#include "data/split.h"

#include "base/text.h"
#include "data/fold_assignment.h"

#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

enum {
    STRETCH_WORDS = 8,
    STRETCH = 64 * STRETCH_WORDS /* samples for which a count is kept */
};

struct split {
    int64_t kept; /* of a set that has cut off the held part itself, which follows; else 0 */
    int64_t cut_off;
    int64_t stretches;
    uint64_t *held;       /* a bit for each sample, in whole stretches */
    int64_t *held_before; /* for each stretch, and for the end */
};

bool split_is_wanted(const struct config *config)
{
    return config_real(config, "data.split.val") > 0 || config_has(config, "data.split.folds");
}

int split_check_keys(const struct config *config, struct error *error)
{
    const double val = config_real(config, "data.split.val");
    const int folds = (int)config_integer(config, "data.split.folds");
    const int fold = (int)config_integer(config, "data.split.fold");

    if (val > 1 && val != floor(val))
        return error_input(
            error, "data.split.val is %s; give a fraction below 1, or a whole number of samples",
            text_real(val).text);
    if (folds > 0 && !config_has(config, "data.split.fold"))
        return error_input(
            error,
            "data.split.folds is %d, but a run trains one fold; pass data.split.fold=0, or "
            "train them all with 'stint sweep'",
            folds);
    if (folds == 0 && config_has(config, "data.split.fold"))
        return error_input(error, "data.split.fold needs data.split.folds, the number of folds");
    if (folds == 0 && config_has(config, "data.split.inner"))
        return error_input(error, "data.split.inner needs data.split.folds; without folds, "
                                  "data.split.val holds samples out");
    if (folds > 0 && fold >= folds)
        return error_input(error, "data.split.fold is %d, but the %d folds are 0 to %d", fold,
                           folds, folds - 1);
    if (!split_is_wanted(config) &&
        (config_has(config, "data.split.group") || config_has(config, "data.split.stratify") ||
         config_integer(config, "data.split.seed") != 0))
        return error_input(error,
                           "the keys under data.split have an effect only with data.split.val or "
                           "data.split.folds; set one, or pass data.split=null");
    return 0;
}

static int read_assignment(struct fold_assignment *assignment, const struct config *config,
                           const struct set *files, struct error *error)
{
    const double val = config_real(config, "data.split.val");
    const int64_t samples = set_facts(files)->samples;

    *assignment =
        (struct fold_assignment){.samples = samples,
                                 .seed = (uint64_t)config_integer(config, "data.split.seed"),
                                 .folds = (int)config_integer(config, "data.split.folds"),
                                 .fold = (int)config_integer(config, "data.split.fold"),
                                 .wanted = llround(val < 1 ? val * (double)samples : val),
                                 .stratum_count = set_facts(files)->shape.outputs};

    if (assignment->folds > samples)
        return error_input(
            error, "%s has %s sample%s, too few for %d folds; lower data.split.folds",
            set_origin(files), text_count(samples).text, text_plural(samples), assignment->folds);
    if (assignment->folds == 0 && (assignment->wanted == 0 || assignment->wanted >= samples))
        return error_input(
            error, "data.split.val is %s, which is %s of the %s samples of %s; %s it",
            text_real(val).text, assignment->wanted == 0 ? "none" : "all", text_count(samples).text,
            set_origin(files), assignment->wanted == 0 ? "raise" : "lower");
    return 0;
}

static int read_strata(int32_t **strata, const struct config *config, struct set *files,
                       struct error *error)
{
    const bool has_classes = sample_has_one_class(&set_facts(files)->shape);

    if (config_has(config, "data.split.stratify") ? !config_flag(config, "data.split.stratify")
                                                  : !has_classes)
        return 0;
    if (!has_classes)
        return error_input(error,
                           "data.split.stratify needs one class for each sample, which %s does not "
                           "have; remove it",
                           set_origin(files));

    *strata = memory_allocate((size_t)set_facts(files)->samples, sizeof **strata, error);
    return *strata ? set_read_classes(files, *strata, error) : -1;
}

static int read_groups(uint64_t **groups, const struct config *config, const struct set *files,
                       struct error *error)
{
    if (!config_has(config, "data.split.group") && !set_facts(files)->has_series)
        return 0;

    *groups = memory_allocate((size_t)set_facts(files)->samples, sizeof **groups, error);
    if (*groups &&
        set_read_groups(files, config_text(config, "data.split.group"), *groups, error) == 0)
        return 0;

    error_prepend(error, "data.split.group: ");
    return -1;
}

static void narrow_assignment(struct fold_assignment *assignment, int32_t *strata, uint64_t *groups,
                              const struct split *outer, const struct config *config)
{
    assignment->samples -= split_held(outer);
    assignment->folds = 0;
    assignment->wanted =
        (int64_t)ceil(config_real(config, "data.split.inner") * (double)assignment->samples);

    for (int64_t i = 0; i < assignment->samples; i++) {
        const int64_t place = split_place(outer, false, i);

        if (strata)
            strata[i] = strata[place];
        if (groups)
            groups[i] = groups[place];
    }
}

static int choose_held(struct split *split, const struct config *config, struct set *files,
                       const struct split *outer, struct error *error)
{
    struct fold_assignment assignment;
    int32_t *strata = NULL;
    uint64_t *groups = NULL;
    int result = -1;

    if (read_assignment(&assignment, config, files, error) == 0 &&
        read_strata(&strata, config, files, error) == 0 &&
        read_groups(&groups, config, files, error) == 0) {
        assignment.strata = strata;
        assignment.groups = groups;
        if (outer)
            narrow_assignment(&assignment, strata, groups, outer, config);
        result = fold_assign(&assignment, split->held, error);
    }
    free(groups);
    free(strata);
    return result;
}

static size_t held_bytes(const struct split *split)
{
    return (size_t)split->stretches * STRETCH_WORDS * sizeof *split->held;
}

static struct split *cut_create(int64_t samples, struct error *error)
{
    struct split *split = memory_allocate(1, sizeof *split, error);

    if (!split)
        return NULL;

    split->stretches = DIVIDE_UP(samples, STRETCH);
    split->held = memory_allocate(1, held_bytes(split), error);
    split->held_before =
        memory_allocate((size_t)split->stretches + 1, sizeof *split->held_before, error);
    if (!split->held || !split->held_before) {
        split_destroy(split);
        return NULL;
    }
    return split;
}

static int count_held(struct split *split, int64_t samples, const char *key, struct error *error)
{
    int64_t count = 0;

    for (int64_t word = 0; word < split->stretches * STRETCH_WORDS; word++) {
        count += __builtin_popcountll(split->held[word]);
        split->held_before[word / STRETCH_WORDS + 1] = count;
    }
    if (count > 0 && count < samples)
        return 0;
    return error_input(
        error, "the groups of data.split.group are so large that %s would be held out; %s %s",
        count == 0 ? "none" : "all", count == 0 ? "raise" : "lower", key);
}

/* Collective, with one outcome. */
static struct split *adopt_cut(const struct set *files, bool is_inner,
                               const struct cluster *cluster, struct error *error)
{
    const struct set_facts *facts = set_facts(files);
    struct split *split = NULL;

    if (is_inner)
        error_describe(error, STINT_BAD_INPUT,
                       "%s has too few series for data.split.inner; name a data.val to choose by",
                       set_origin(files));
    else if ((split = memory_allocate(1, sizeof *split, error)))
        *split = (struct split){facts->samples - facts->held_samples, facts->held_samples};

    if (cluster_agree(cluster, split ? 0 : -1, error) == 0)
        return split;
    free(split);
    return NULL;
}

struct split *split_make(const struct config *config, struct set *files, const struct split *outer,
                         const struct cluster *cluster, struct error *error)
{
    if (set_facts(files)->held_samples > 0)
        return adopt_cut(files, outer != NULL, cluster, error);

    const int64_t samples = set_facts(files)->samples - (outer ? split_held(outer) : 0);
    struct split *split = cut_create(samples, error);
    int result = split ? 0 : -1;

    if (split && cluster->rank == 0)
        result = choose_held(split, config, files, outer, error);
    if (cluster_agree(cluster, result, error) == 0 && split) {
        cluster_broadcast(cluster, 0, split->held, held_bytes(split));
        if (count_held(split, samples, outer ? "data.split.inner" : "data.split.val", error) == 0)
            return split;
    }
    split_destroy(split);
    return NULL;
}

void split_destroy(struct split *split)
{
    if (!split)
        return;

    free(split->held_before);
    free(split->held);
    free(split);
}

int64_t split_held(const struct split *split)
{
    return split->cut_off > 0 ? split->cut_off : split->held_before[split->stretches];
}

static int64_t count_before(const struct split *split, bool held, int64_t stretch)
{
    return held ? split->held_before[stretch] : stretch * STRETCH - split->held_before[stretch];
}

int64_t split_place(const struct split *split, bool held, int64_t sample)
{
    int64_t stretch = 0;

    if (split->cut_off > 0)
        return held ? split->kept + sample : sample;
    for (int64_t count = split->stretches; count > 1; count -= count / 2)
        stretch += count_before(split, held, stretch + count / 2) <= sample ? count / 2 : 0;

    int64_t skipped = sample - count_before(split, held, stretch);
    for (int64_t word = stretch * STRETCH_WORDS;; word++) {
        uint64_t bits = held ? split->held[word] : ~split->held[word];

        if (skipped < __builtin_popcountll(bits)) {
            for (; skipped > 0; skipped--)
                bits &= bits - 1;
            return 64 * word + __builtin_ctzll(bits);
        }
        skipped -= __builtin_popcountll(bits);
    }
}

uint64_t split_hash(const struct split *split)
{
    if (split->cut_off > 0)
        return XXH3_64bits(&split->kept, sizeof split->kept);
    return XXH3_64bits(split->held, held_bytes(split));
}
