#include "jobs/status/inspect.h"

#include "base/memory.h"
#include "data/pack/verify.h"
#include "data/tokens/scan.h"

#include <jansson.h>
#include <stdlib.h>

static int take_class_names(const struct set *set, struct name_list *names, struct error *error)
{
    json_t *array = set_class_names(set) ? json_loads(set_class_names(set), 0, NULL) : NULL;
    int result = 0;

    for (size_t i = 0; i < json_array_size(array) && result == 0; i++)
        result = names_add(names, json_string_value(json_array_get(array, i)), error);
    json_decref(array);
    return result;
}

static int count_classes(struct set *set, struct set_inspection *inspection, struct error *error)
{
    const struct sample_shape *form = &inspection->facts.shape;

    if (form->target == TARGET_REAL || sample_has_tokens(form))
        return 0;

    inspection->counts = memory_allocate(form->outputs, sizeof *inspection->counts, error);
    if (!inspection->counts || set_count_classes(set, inspection->counts, error) < 0)
        return -1;

    inspection->counted = sample_is_dense(form) ? 0 : inspection->facts.samples;
    for (int i = 0; sample_is_dense(form) && i < form->outputs; i++)
        inspection->counted += inspection->counts[i];
    return 0;
}

static int ignore_input(void *context, const void *input, size_t bytes, struct error *error)
{
    (void)context;
    (void)input;
    (void)bytes;
    (void)error;
    return 0;
}

/* Without stint's checksums, reading finds what the files' own compression can tell. */
static int read_every_input(struct set *set, struct error *error)
{
    const size_t cache_bytes = (size_t)256 << 20;
    enum set_pace pace;

    if (set_plan(set, cache_bytes, (struct set_access){.live_runs = 1}, &pace, error) < 0)
        return -1;

    for (int64_t sample = 0; sample < set_facts(set)->samples; sample++) {
        if ((set_facts(set)->has_axes ? set_measure(set, sample, &(uint64_t){0},
                                                    (struct moments *[DATA_SIDES]){NULL}, error)
                                      : set_read_input(set, sample, ignore_input, NULL, error)) < 0)
            return -1;
    }
    return 0;
}

static int inspect_set(const struct set_options *options, bool verify,
                       struct set_inspection *inspection, struct error *error)
{
    const struct cluster alone = cluster_alone();

    /* First, since opening the set would stop at the first damaged file. */
    inspection->checksummed_files = verify ? verify_shards(options->path, error) : 0;
    if (inspection->checksummed_files < 0)
        return -1;

    /* Of tokens, the windows are only a way to read them all. */
    struct set_options chosen = *options;
    if (!options->target && tokens_recognise(options->path))
        chosen.context = 4096;

    struct set *set = set_open(&chosen, NULL, &alone, error);
    if (!set)
        return -1;

    inspection->facts = *set_facts(set);
    int result = take_class_names(set, &inspection->class_names, error);
    if (result == 0)
        result = count_classes(set, inspection, error);
    if (result == 0 && verify && inspection->checksummed_files < inspection->facts.files)
        result = read_every_input(set, error);

    set_close(set);
    return result;
}

int inspect(const struct set_options *options, bool verify, struct inspection *inspection,
            struct error *error)
{
    bool newer;

    *inspection = (struct inspection){.is_checkpoint = checkpoint_is_one(options->path, &newer)};
    if (inspection->is_checkpoint)
        return checkpoint_describe(options->path, &inspection->checkpoint, error);
    return inspect_set(options, verify, &inspection->set, error);
}

void inspection_release(struct inspection *inspection)
{
    free(inspection->checkpoint.config);
    free(inspection->set.counts);
    names_clear(&inspection->set.class_names);
}
