#include "data/tokens/scan.h"

#include "base/h5_text.h"
#include "base/log.h"
#include "base/text.h"
#include "data/read/choose.h"
#include "data/read/scan.h"
#include "data/tokens/keys.h"
#include "data/tokens/unit.h"

#include <stdio.h>
#include <stdlib.h>

static const char *const usual_names[] = {("/" TOKENS_DATASET), "/input_ids", "/ids"};
static const char *const usual_masks[] = {"/mask", "/loss_mask"};

static const char *first_present(hid_t file, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (h5_exists(file, names[i]))
            return names[i];
    }
    return NULL;
}

/* The training set's dataset is no guide in its own file, where it leads to its own tokens. */
static int choose_ids(const struct scan *scan, struct error *error)
{
    const struct catalog *catalog = scan->catalog;
    const struct set_schema *training = catalog->schema;
    const char *name = first_present(scan->file, usual_names, COUNT_OF(usual_names));
    struct set_facts guide = {0};

    if (training && training->facts.input[0] && h5_exists(scan->file, training->facts.input) &&
        !(training->first_file && strcmp(scan->path, training->first_file) == 0))
        name = training->facts.input;
    snprintf(guide.input, sizeof guide.input, "%s", name ? name : "");
    return choose_datasets(&scan->catalog->summary.facts, scan->file, scan->path, &catalog->options,
                           &guide, error);
}

/* A set without a key of its own has the training set's mask, if it has such a dataset. */
static int choose_mask(const struct scan *scan, struct error *error)
{
    const struct set_options *options = &scan->catalog->options;
    const struct set_schema *training = scan->catalog->schema;
    const char *name = options->mask || !training ? options->mask : training->options.mask;
    const char *unused = first_present(scan->file, usual_masks, COUNT_OF(usual_masks));
    char *mask = scan->catalog->summary.facts.target;

    if (training && !options->is_training && name && strcmp(name, TOKENS_NO_MASK) == 0) {
        mask[0] = '\0';
        return 0;
    }
    snprintf(mask, SET_MAX_NAME, "%s%s", name && name[0] != '/' ? "/" : "", name ? name : "");
    if (!name && unused && options->config)
        log_note("%s: every token counts; to use %s as the loss's mask, set %s.mask", options->path,
                 unused, options->key);
    if (!name || h5_exists(scan->file, mask))
        return 0;

    if (!options->mask) {
        log_note("%s has no %s, so every token of it counts", options->path, mask);
        mask[0] = '\0';
        return 0;
    }
    error_describe(error, STINT_BAD_INPUT, "%s has no dataset %s; check %s.mask", scan->path, mask,
                   options->key);
    choose_list_datasets(scan->file, error);
    return -1;
}

static int describe_sequence(struct scan *scan, enum part part, struct error *error)
{
    const struct array *array = &scan->shard.arrays[part];
    const char *name = catalog_dataset(scan->catalog, part);
    const char *key = part == PART_INPUT ? "input" : "mask";

    if (scan_describe(scan, part, error) < 0)
        return -1;
    if (array->rank != 1)
        return error_input(error,
                           "%s: %s has %d axes, but with data.context it must be one long "
                           "sequence; store it flattened, or check %s.%s",
                           scan->path, name, array->rank, scan->catalog->options.key, key);
    if (array->text || (part == PART_INPUT && !number_is_whole(array->format.type)))
        return error_input(error, "%s: %s holds %s; store it as integers, or check %s.%s",
                           scan->path, name, array->text ? "text" : "floats",
                           scan->catalog->options.key, key);
    return 0;
}

static int describe_sequences(struct scan *scan, struct error *error)
{
    const struct set_facts *facts = &scan->catalog->summary.facts;
    const struct array *arrays = scan->shard.arrays;

    if (describe_sequence(scan, PART_INPUT, error) < 0 ||
        (facts->target[0] && describe_sequence(scan, PART_TARGET, error) < 0))
        return -1;

    scan->shard.samples = array_rows(&arrays[PART_INPUT]);
    if (!facts->target[0] || array_rows(&arrays[PART_TARGET]) == scan->shard.samples)
        return 0;
    return error_input(error, "%s: %s has %s tokens, but %s has %s values; give each token one",
                       scan->path, facts->input, text_count(scan->shard.samples).text,
                       facts->target, text_count(array_rows(&arrays[PART_TARGET])).text);
}

static int read_unit(const struct scan *scan, enum token_unit *unit, int64_t *vocabulary,
                     struct error *error)
{
    *unit = TOKENS_IDS;
    *vocabulary = 0;
    if (!scan->is_packed)
        return 0;
    if (H5Aexists(scan->file, TOKENS_ATTRIBUTE) <= 0)
        return error_input(error,
                           "%s was not packed with --tokens; remove data.context, or check %s.path",
                           scan->path, scan->catalog->options.key);

    char *name = h5_get_text(scan->file, TOKENS_ATTRIBUTE, error);
    const bool is_sound = token_unit_from_name(name, unit) &&
                          h5_get_integer(scan->file, "classes", vocabulary, error) == 0 &&
                          *vocabulary >= 1 && *vocabulary <= SET_MAX_CLASSES;

    free(name);
    return is_sound ? 0 : error_input(error, "%s is damaged; pack it again", scan->path);
}

char *tokens_read_characters(hid_t file, struct error *error)
{
    const int64_t count = h5_count(file, TOKENS_CHARACTERS_DATASET, error);
    char **each = count < 0 ? NULL : memory_allocate((size_t)count, sizeof *each, error);
    char *all = NULL;
    size_t bytes = 0;

    if (each && h5_read_texts(file, TOKENS_CHARACTERS_DATASET, each, (size_t)count, error) == 0) {
        for (int64_t i = 0; i < count; i++)
            bytes += strlen(each[i]);

        char *end = all = memory_allocate(bytes + 1, 1, error);
        for (int64_t i = 0; all && i < count; i++)
            end = stpcpy(end, each[i]);
    }
    for (int64_t i = 0; each && i < count; i++)
        free(each[i]);
    free(each);
    return all;
}

/* The first file with tokens says what they stand for. */
static int note_meaning(const struct scan *scan, enum token_unit unit, int64_t vocabulary,
                        char **characters, struct error *error)
{
    const struct catalog *catalog = scan->catalog;
    struct catalog_summary *summary = &scan->catalog->summary;
    char *own = unit == TOKENS_CHARACTERS ? tokens_read_characters(scan->file, error) : NULL;

    if (unit == TOKENS_CHARACTERS && !own) {
        error_prepend(error, "%s: ", scan->path);
        return -1;
    }
    if (catalog->shard_count == 0) {
        summary->facts.unit = unit;
        summary->stated_classes = vocabulary;
        *characters = own;
        return 0;
    }

    const bool is_alike = unit == summary->facts.unit && (!own || strcmp(own, *characters) == 0);
    free(own);
    if (vocabulary == 0 || (summary->stated_classes > 0 && vocabulary > summary->stated_classes))
        summary->stated_classes = vocabulary;
    if (is_alike)
        return 0;
    return error_input(error,
                       "%s numbers its tokens otherwise than %s; pack their texts together, or one "
                       "with --classes-from the other",
                       scan->path, catalog_path(catalog, catalog->shards));
}

static int scan_tokens(struct scan *scan, void *characters, struct error *error)
{
    const struct set_options *options = &scan->catalog->options;
    const bool verifies = !options->config || !config_has(options->config, "data.verify") ||
                          config_flag(options->config, "data.verify");
    enum token_unit unit;
    int64_t vocabulary;

    if (scan_note_packing(scan, error) < 0 || read_unit(scan, &unit, &vocabulary, error) < 0 ||
        (scan->catalog->summary.facts.files == 1 &&
         (choose_ids(scan, error) < 0 || choose_mask(scan, error) < 0)) ||
        describe_sequences(scan, error) < 0)
        return -1;
    if (scan->shard.samples == 0)
        return 0;

    if (note_meaning(scan, unit, vocabulary, characters, error) < 0 ||
        (verifies && !options->not_strict && scan_check_unwritten(scan, error) < 0))
        return -1;
    return scan_append_shard(scan, error);
}

int tokens_scan(struct catalog *catalog, char **characters, struct error *error)
{
    struct set_facts *facts = &catalog->summary.facts;

    sample_set_tokens(&facts->shape, 1, 0);
    if (scan_files(catalog, scan_tokens, characters, error) < 0)
        return -1;

    facts->tokens = facts->samples;
    return 0;
}

static bool holds_tokens(hid_t file)
{
    const char *name = first_present(file, usual_names, COUNT_OF(usual_names));
    char only[SET_MAX_NAME] = "";
    struct error ignored;
    struct array array;
    H5G_info_t root;

    if (!name && H5Gget_info(file, &root) >= 0 && root.nlinks == 1)
        H5Lget_name_by_idx(file, ".", H5_INDEX_NAME, H5_ITER_INC, 0, only, sizeof only,
                           H5P_DEFAULT);
    return (name || only[0]) &&
           array_describe(&array, file, "", name ? name : only, &ignored) == 0 && array.rank == 1 &&
           !array.text && number_is_whole(array.format.type);
}

bool tokens_recognise(const char *path)
{
    struct listing listing;
    struct error ignored;
    bool found = false;

    if (listing_make(&listing, path, "", &ignored) == 0) {
        h5_lock();
        const hid_t file = h5_open(listing.paths[0], &ignored);

        found = file >= 0 && holds_tokens(file);
        h5_close(file);
        h5_unlock();
    }
    listing_release(&listing);
    return found;
}
