/* A source that reads a file of records: 12x12 pixels, and a byte for one of 4 classes. */
#include "parts.h"

#include <stdio.h>
#include <unistd.h>

enum {
    SIDE = 12,
    PIXELS = SIDE * SIDE
};

static enum stint_status records_open(struct stint_set *set)
{
    static const char *const names[] = {"north", "east", "south", "west"};
    const char *path = stint_option_text(set->options, "file");
    FILE *file = fopen(path, "rb");

    if (!file)
        return stint_fail(STINT_BAD_INPUT, "cannot open %s for %s", path, set->section);

    fseek(file, 0, SEEK_END);
    set->samples = ftell(file) / (PIXELS + 1);
    set->shape = (struct stint_shape){SIDE, SIDE, 1};
    set->pixels = true;
    set->targets = STINT_CLASSES;
    set->outputs = 4;
    set->names = names;
    set->state = file;
    return STINT_OK;
}

static enum stint_status records_read(const struct stint_set *set, int64_t index, void *input,
                                      void *target)
{
    const int file = fileno(set->state);
    unsigned char label;

    if (pread(file, input, PIXELS, index * (PIXELS + 1)) != PIXELS ||
        pread(file, &label, 1, index * (PIXELS + 1) + PIXELS) != 1)
        return stint_fail(STINT_FAILED, "cannot read it");
    *(int32_t *)target = label;
    return index == 7 ? fault_at("read") : STINT_OK;
}

static void records_close(struct stint_set *set)
{
    fclose(set->state);
}

bool register_sources(void)
{
    return !stint_register_source(&(struct stint_source){
        STINT_API_VERSION, "records", OPTIONS({.name = "file", .type = STINT_OPTION_TEXT}), NULL,
        records_open, records_read, records_close});
}
