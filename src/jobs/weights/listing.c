#include "jobs/weights/listing.h"

#include "base/text.h"

#include <string.h>

enum {
    MAX_LISTED = 12,
    MAX_LEVELS = 8
};

/* From each name, cut after so many of its parts, to nothing. */
static json_t *cut_names(const json_t *names, int levels)
{
    json_t *cut = json_object();

    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const char *dot = strchr(name, '.');
        char text[128];

        for (int level = 1; dot && level < levels; level++)
            dot = strchr(dot + 1, '.');
        snprintf(text, sizeof text, "%.*s%s", dot ? (int)(dot - name) : (int)sizeof text - 1, name,
                 dot ? ".*" : "");
        json_object_set_new_nocheck(cut, text, json_null());
    }
    return cut;
}

json_t *listing_line(const char *task, const char *heading, const json_t *names)
{
    const size_t count = json_array_size(names);
    json_t *shown = cut_names(names, MAX_LEVELS);
    struct error line = {0};
    size_t listed = 0;
    const char *name;
    json_t *unused;

    for (int levels = MAX_LEVELS - 1; levels > 0 && json_object_size(shown) > MAX_LISTED;
         levels--) {
        json_decref(shown);
        shown = cut_names(names, levels);
    }
    json_object_foreach(shown, name, unused)
    {
        if (++listed <= MAX_LISTED)
            error_append(&line, "%s%s", listed > 1 ? ", " : "", name);
    }
    if (listed > MAX_LISTED)
        error_append(&line, " and others");

    /* The names come from a file. */
    for (char *letter = line.message; *letter; letter++) {
        if ((unsigned char)*letter < ' ' || *letter == '\x7f')
            *letter = '?';
    }
    if (count == 0)
        error_append(&line, "nothing");
    else
        error_append(&line, " (%s tensor%s)", text_count((int64_t)count).text,
                     text_plural((int64_t)count));
    error_prepend(&line, "%s%s%s: ", heading, task ? " for " : "", task ? task : "");
    json_decref(shown);
    return json_string_nocheck(line.message);
}
