/* The pickles in a pandas data frame: lists of names, and arrays of objects. */
#include "support.h"

#include "data/frame/sheet.h"

#include <string.h>

static void read_items(const struct pickle_value *list)
{
    struct phrase room;

    for (size_t i = 0; i < list->count; i++) {
        const char *text = sheet_object_text(list->items[i], &room);

        fuzz_require(!text || strlen(text) <= 2 * PICKLE_MAX_TEXT);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    FILE *stream = fopen(fuzz_file(bytes, size), "rb");
    struct pickles pickles = {0};
    struct error error = {0};

    fuzz_require(stream);

    const struct pickle_value *value = pickle_read(&pickles, stream, &error);
    if (value) {
        read_items(value);
        read_items(pickle_item(value->state, 4));
    } else {
        fuzz_check_refusal(&error);
    }
    pickles_clear(&pickles);
    fclose(stream);
    return 0;
}
