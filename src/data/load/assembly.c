#include "data/load/assembly.h"

#include "base/memory.h"

#include <string.h>

/* Where one sample's fields lie. */
struct place {
    void *fields[FIELD_COUNT];
};

static struct place place_in(const struct assembly *assembly, char *buffer,
                             const struct batch_layout *layout, int index)
{
    struct place place;

    for (int field = 0; field < FIELD_COUNT; field++)
        place.fields[field] =
            buffer + layout->offsets[field] + (size_t)index * assembly->field_bytes[field];
    return place;
}

/* Index -1 is the partner of the first run, -2 that of the second, and so on. */
static struct place place_at(const struct assembly *assembly, int index)
{
    return index < 0 ? place_in(assembly, assembly->partner, &assembly->partner_layout, -1 - index)
                     : place_in(assembly, assembly->buffer, &assembly->layout, index);
}

void assembly_begin(struct assembly *assembly, const struct sampler *sampler, int64_t batch)
{
    const struct loader_options *options = assembly->options;
    const struct sample_shape *shape = data_sample_shape(assembly->data);

    assembly->layout = batch_layout(shape, options->count);
    assembly->partner_layout = batch_layout(shape, loader_runs(options));
    for (int field = 0; field < FIELD_COUNT; field++)
        assembly->field_bytes[field] = field_bytes(&shape->fields[field]);

    assembly->batch = batch;
    assembly->mix = (struct augment_mix){.kind = MIX_NONE};
    assembly->samples = options->count;

    if (options->set != DATA_TRAIN) {
        const int64_t left = data_samples(assembly->data, options->set) -
                             batch * options->batch_size - options->first;

        assembly->samples = (int)MIN_OF(MAX_OF(left, 0), options->count);
    } else if (options->count > 0) {
        assembly->draw = sampler_draw(sampler, batch);
        if (assembly->data->augment)
            assembly->mix = augment_plan_mix(assembly->data->augment, batch);
    }
    assembly->items =
        assembly->samples + (assembly->mix.kind != MIX_NONE ? loader_runs(options) : 0);
}

int assembly_do_item(const struct assembly *assembly, int item, struct augment_workspace *workspace,
                     struct error *error)
{
    const struct loader_options *options = assembly->options;
    const bool is_partner = item >= assembly->samples;
    const int run = is_partner ? item - assembly->samples : item / loader_run_size(options);
    const int first = options->run_starts ? options->run_starts[run] : options->first;
    const struct place to = place_at(assembly, is_partner ? -1 - run : item);
    const int place = is_partner ? augment_partner(first, options->batch_size)
                                 : first + item % loader_run_size(options);
    int64_t sample = assembly->batch * options->batch_size + place;
    int64_t epoch = -1;

    if (options->set == DATA_TRAIN) {
        sample = draw_sample(&assembly->draw, place);
        epoch = assembly->draw.epoch;
    }

    return data_deliver(assembly->data, options->set, sample, epoch, workspace,
                        to.fields[FIELD_INPUT], to.fields[FIELD_TARGET], error);
}

void assembly_finish(const struct assembly *assembly)
{
    const struct place unused = place_at(assembly, assembly->samples);
    const size_t missing = (size_t)(assembly->options->count - assembly->samples);

    for (int field = 0; field < FIELD_COUNT; field++)
        memset(unused.fields[field], 0, missing * assembly->field_bytes[field]);

    /* Backwards, so that each partner is still unmixed. */
    for (int i = assembly->samples - 1; i >= 0 && assembly->mix.kind != MIX_NONE; i--) {
        const struct place own = place_at(assembly, i);
        const int run = loader_run_size(assembly->options);
        const struct place partner = place_at(assembly, i % run > 0 ? i - 1 : -1 - i / run);

        augment_mix(assembly->data->augment, &assembly->mix, own.fields[FIELD_INPUT],
                    own.fields[FIELD_TARGET], partner.fields[FIELD_INPUT],
                    partner.fields[FIELD_TARGET]);
    }
}
