#include "data/shard.h"

#include "base/memory.h"

#include <string.h>

const char *const target_kind_names[] = {
    [TARGET_CLASS] = "class",
    [TARGET_SOFT] = "soft",
    [TARGET_MULTI_LABEL] = "multi_label",
    [TARGET_REAL] = "real",
};

bool target_kind_from_name(const char *name, enum target_kind *kind)
{
    for (size_t i = 0; i < COUNT_OF(target_kind_names); i++) {
        if (strcmp(name, target_kind_names[i]) == 0) {
            *kind = (enum target_kind)i;
            return true;
        }
    }
    return false;
}
