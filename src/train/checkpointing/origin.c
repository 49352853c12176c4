#include "train/checkpointing/origin.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

static uint64_t add_text(uint64_t hash, const char *text)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), hash) : hash;
}

uint64_t origin_hash_tensor(const struct tensor *tensor, const float *values)
{
    if (tensor->source && !tensor->source->in_state_dict)
        return 0;
    return XXH3_64bits_withSeed(values, tensor->count * sizeof *values, add_text(0, tensor->name));
}

void origin_spell_hash(char text[HEADER_HASH_BYTES], uint64_t hash)
{
    snprintf(text, HEADER_HASH_BYTES, "%016" PRIx64, hash);
}

void origin_hash_run(struct checkpoint_header *header, const struct resolved_run *resolved)
{
    uint64_t hash = add_text((uint64_t)header->first_step, header->weights_hash);
    const struct config_key *key;

    if (resolved->import)
        hash = add_text(hash, resolved->import->hash);
    for (size_t i = 0; (key = config_key_at(resolved->config, i)); i++) {
        if (!(key->traits & CONFIG_FREE) && config_has(resolved->config, key->name) &&
            strcmp(key->name, "train.epochs") != 0 && strcmp(key->name, "train.steps") != 0)
            hash += add_text(add_text(0, key->name), config_text(resolved->config, key->name));
    }
    for (int task = 0; task < resolved->task_count; task++)
        hash = add_text(hash,
                        data_fingerprint(resolved_task(resolved, task)->data, PRINT_OF_TRAINING));
    origin_spell_hash(header->run_hash, hash);
}
