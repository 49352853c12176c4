/* Says what "auto" stands for in the keys under data, once the sets are open, and refuses keys that
 * would have no effect on them. */
#include "data/state.h"

#include "base/text.h"
#include "data/data.h"
#include "data/keys.h"
#include "data/tokens/keys.h"

#include <inttypes.h>
#include <stdio.h>

static const char *flag_text(bool value)
{
    return value ? "true" : "false";
}

/* Any other set must come out in the same shape, and its fingerprint shows any other layout. So
 * there the key is free and stays "auto", and still serves when the set is pointed at other files.
 */
static int resolve_layout(struct config *config, struct data *data, struct error *error)
{
    const enum channels channels = data->schema.facts.channels;

    data->schema.options.channels = channels;
    if (channels == CHANNELS_AUTO)
        return 0;
    return config_resolve(config, "data.train.channels",
                          channels == CHANNELS_FIRST ? "first" : "last", error);
}

static int resolve_shuffle(struct config *config, const struct data *data, struct error *error)
{
    const int batch_size = (int)config_integer(config, "train.batch");
    struct phrase block;

    if (config_resolve(config, "data.shuffle", data_prefers_blocks(data) ? "blocks" : "full",
                       error) < 0)
        return -1;
    if (!data_shuffles_blocks(data))
        return config_has(config, "data.block")
                   ? error_input(error, "data.block has no use with data.shuffle=full; remove one")
                   : 0;

    snprintf(block.text, sizeof block.text, "%" PRId64, data_usual_block(data, batch_size));
    return config_resolve(config, "data.block", block.text, error);
}

static int refuse_idle_keys(const struct data *data, bool has_classes, struct error *error)
{
    const struct config *config = data->config;
    bool has_files = false;

    for (int set = 0; set < data->set_count; set++)
        has_files |= data->sets[set].files && !set_given(data->sets[set].files)->source;

    if (config_has(config, "data.stage") && !has_files)
        return error_input(error, "data.stage copies files, but these samples come from a source; "
                                  "remove it");
    if (config_has(config, "data.classes") && !has_classes)
        return error_input(error,
                           "data.classes is for classes, which the targets are not; remove it");
    return 0;
}

int data_resolve_keys(struct config *config, struct data *data, struct error *error)
{
    const enum target_kind target = data->schema.facts.shape.target;
    const bool has_classes = target == TARGET_CLASS || target == TARGET_SOFT;
    const char *const values[][2] = {
        {"data.strict", "true"},
        {"data.verify", "true"},
        {"data.check_scale", "true"},
        {"data.conventions", "all"},
        {"data.classes", has_classes ? "by_name" : NULL},
        {"data.split.stratify",
         data->split ? flag_text(sample_has_one_class(&data->schema.facts.shape)) : NULL},
    };

    if (sample_has_tokens(&data->schema.facts.shape))
        return tokens_resolve_keys(config, &data->schema.facts, error) < 0
                   ? -1
                   : resolve_shuffle(config, data, error);
    if (keys_allow(config, "data.strict") && refuse_idle_keys(data, has_classes, error) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        if (values[i][1] && config_resolve(config, values[i][0], values[i][1], error) < 0)
            return -1;
    }
    return resolve_layout(config, data, error) < 0 ? -1 : resolve_shuffle(config, data, error);
}
