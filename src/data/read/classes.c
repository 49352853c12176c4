#include "data/read/classes.h"

#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

json_t *classes_parse(const char *names)
{
    return names ? json_loads(names, 0, NULL) : NULL;
}

bool classes_number(const char *name, int64_t *number)
{
    char *end;

    if (!name || !isdigit((unsigned char)name[name[0] == '-' || name[0] == '+']))
        return false;

    *number = strtoll(name, &end, 10);
    end += *end == '.' ? 1 + strspn(end + 1, "0") : 0;
    /* Stored labels are read as doubles. */
    return *end == '\0' && *number > -(1LL << 53) && *number < 1LL << 53;
}

bool classes_are_numbers(const json_t *names)
{
    int64_t number;

    for (size_t i = 0; i < json_array_size(names); i++) {
        if (!classes_number(json_string_value(json_array_get(names, i)), &number))
            return false;
    }
    return json_array_size(names) > 0;
}

static json_t *composed(const json_t *name)
{
    struct error ignored;
    char *text = json_is_string(name) ? text_normalize(json_string_value(name), &ignored) : NULL;
    json_t *whole = json_string(text);

    free(text);
    return whole;
}

bool classes_look_alike(const json_t *first, const json_t *second)
{
    if (json_equal(first, second))
        return true;

    json_t *names[] = {composed(first), composed(second)};
    const bool alike = json_equal(names[0], names[1]);

    json_decref(names[0]);
    json_decref(names[1]);
    return alike;
}

/* The first byte keeps a name as it is spelled apart from what all its spellings share. */
static char *key_of(const char *name, bool exact)
{
    struct error ignored;
    int64_t number;

    if (exact)
        return text_format(&ignored, "=%s", name);
    if (classes_number(name, &number))
        return text_format(&ignored, "~%" PRId64, number);

    char *normal = text_normalize(name, &ignored);
    char *key = normal ? text_format(&ignored, "~%s", normal) : NULL;

    free(normal);
    return key;
}

json_t *classes_index(const json_t *names)
{
    json_t *index = json_object();

    for (size_t i = 0; index && i < 2 * json_array_size(names); i++) {
        char *key = key_of(json_string_value(json_array_get(names, i / 2)), i % 2);

        if (!key || json_object_set_new(index, key, json_integer((json_int_t)(i / 2))) != 0) {
            json_decref(index);
            index = NULL;
        }
        free(key);
    }
    return index;
}

int64_t classes_find(const json_t *index, const char *name, bool exact)
{
    const json_t *found = NULL;

    for (int attempt = 0; !found && attempt < (exact ? 1 : 2); attempt++) {
        char *key = key_of(name, attempt == 0);

        found = key ? json_object_get(index, key) : NULL;
        free(key);
    }
    return found ? json_integer_value(found) : -1;
}

json_t *classes_merge(const json_t *names)
{
    json_t *merged = json_array();
    json_t *seen = json_object();
    bool whole = merged && seen;

    for (size_t i = 0; whole && i < json_array_size(names); i++) {
        json_t *name = composed(json_array_get(names, i));

        whole = name && (json_object_get(seen, json_string_value(name)) ||
                         (json_object_set(seen, json_string_value(name), name) == 0 &&
                          json_array_append(merged, name) == 0));
        json_decref(name);
    }
    json_decref(seen);
    if (!whole)
        json_decref(merged);
    return whole ? merged : NULL;
}

static int compare_labels(const void *first, const void *second)
{
    const double one = ((const struct label_class *)first)->label;
    const double other = ((const struct label_class *)second)->label;

    return one == other ? 0 : one < other ? -1 : 1;
}

void classes_sort_labels(struct label_class *labels, size_t count)
{
    qsort(labels, count, sizeof *labels, compare_labels);
}

const struct label_class *classes_find_label(const struct label_class *labels, size_t count,
                                             double label)
{
    return bsearch(&(struct label_class){.label = label}, labels, count, sizeof *labels,
                   compare_labels);
}
