#include "config/interpolation.h"

#include "base/secret.h"
#include "base/text.h"
#include "config/config.h"
#include "config/deferred.h"
#include "config/document.h"

#include <ctype.h>
#include <stdlib.h>

#define BLANKS " \t"

/* Values that refer to each other twice over grow exponentially. */
enum {
    MAX_STEPS = 100000,
    MAX_BYTES = 4 * CONFIG_MAX_BYTES
};

struct resolver {
    const struct config *config;
    json_t *deferred;
    json_t *used;
    int depth;
    int steps;
    size_t bytes;
    struct error *error;
};

/* `place` is the dotted name of the value at hand, from which relative names start. All these
 * functions return a value to release, or NULL. */
static json_t *resolve(struct resolver *resolver, const char *place, const json_t *value);
static json_t *expand(struct resolver *resolver, const char *place, const char *text,
                      size_t length);

#define REFUSE(resolver, ...)                                                                      \
    (error_describe((resolver)->error, STINT_BAD_INPUT, __VA_ARGS__), NULL)

/* A list is read from its text, which is YAML. A real is spelt as Python would print it. */
static json_t *value_of_entry(const struct resolver *resolver, const struct config_entry *entry)
{
    const struct config_value *value = &entry->value;
    const char *name = entry->key->name;
    yaml_document_t document;

    if (value->automatic)
        return REFUSE(resolver, "%s is auto, which is settled only later; give it a value", name);
    if (!value->text)
        return json_null();
    if (entry->key->type == CONFIG_REAL)
        return json_string(text_real(value->real).text);
    if (!config_is_list(entry->key) && entry->key->type != CONFIG_ITEMS)
        return deferred_text(value->text, name, resolver->error);
    if (config_document_parse(&document, name, value->text, strlen(value->text), resolver->error) <
        0)
        return NULL;

    json_t *list = deferred_from_yaml(&document, yaml_document_get_root_node(&document), name,
                                      resolver->error);
    yaml_document_delete(&document);
    return list;
}

/* Goes from the value of the first `length` letters of `name` down to that of the whole. */
static json_t *descend(struct resolver *resolver, const char *name, size_t length, json_t *value)
{
    struct config_name part;
    int64_t index;

    if (!name[length])
        return resolve(resolver, name, value);

    snprintf(part.text, sizeof part.text, "%.*s", (int)length, name);
    json_t *whole =
        json_is_string(value) ? resolve(resolver, part.text, value) : json_incref(value);
    if (!whole)
        return NULL;

    snprintf(part.text, sizeof part.text, "%.*s", (int)strcspn(name + length + 1, "."),
             name + length + 1);
    json_t *inner = json_is_array(whole) && text_to_integer(part.text, &index)
                        ? json_array_get(whole, (size_t)index)
                        : json_object_get(whole, part.text);
    json_t *found = inner ? descend(resolver, name, length + 1 + strlen(part.text), inner)
                          : REFUSE(resolver, "%.*s has no item %s", (int)length, name, part.text);
    json_decref(whole);
    return found;
}

static json_t *refuse_name(const struct resolver *resolver, const char *name)
{
    const char *nearest = NULL;
    const char *key;
    json_t *value;

    if (config_is_section(resolver->config, name))
        return REFUSE(resolver, "%s is a whole section; name one of its keys", name);
    if (!strchr(name, '.') && isupper((unsigned char)name[0]))
        return REFUSE(resolver, "%s is no key; for an environment variable, write ${oc.env:%s}",
                      name, name);

    json_object_foreach(resolver->deferred, key, value)
    {
        if (config_is_within(key, DEFERRED_VARIABLES) &&
            (config_is_within(name, DEFERRED_VARIABLES) || text_ends_with(key, name)) &&
            (!nearest || text_distance(name, key) < text_distance(name, nearest)))
            nearest = key;
    }
    if (nearest)
        return REFUSE(resolver, "%s is not set; did you mean '%s'?", name, nearest);
    if (config_is_within(name, DEFERRED_VARIABLES))
        return REFUSE(resolver, "%s is not set; set it, or pass %s=...", name, name);
    config_refuse_unknown(resolver->config, name, "in ${...}", resolver->error);
    return NULL;
}

static json_t *look_up(struct resolver *resolver, const char *name)
{
    struct config_name key;

    snprintf(key.text, sizeof key.text, "%s", name);
    for (char *end = strchr(key.text, '\0'); end; end = strrchr(key.text, '.')) {
        *end = '\0';

        json_t *waiting = json_object_get(json_object_get(resolver->deferred, key.text), "value");
        const struct config_entry *entry = config_find(resolver->config, key.text);

        if (waiting)
            json_object_set_new(resolver->used, key.text, json_null());
        else if (!entry || entry->key->type == CONFIG_NAMED)
            continue;

        json_t *value = waiting ? json_incref(waiting) : value_of_entry(resolver, entry);
        json_t *found = value ? descend(resolver, name, strlen(key.text), value) : NULL;
        json_decref(value);
        return found;
    }
    return refuse_name(resolver, name);
}

/* One dot in front starts beside `place`, and each further one a level higher. */
static json_t *follow(struct resolver *resolver, const char *place, const char *path)
{
    struct config_name name = {""};
    const char *rest = path + strspn(path, ".");
    size_t length = rest > path ? strlen(place) + 1 : 0;

    for (const char *dot = path; dot < rest; dot++) {
        if (length == 0)
            return REFUSE(resolver, "${%.100s} leads above the top of the config", path);
        do
            length--;
        while (length > 0 && place[length - 1] != '.');
    }
    if (!rest[0] || length + strlen(rest) >= sizeof name.text)
        return REFUSE(resolver, "${%.100s} names no key; write, for example, ${run.seed}", path);

    memcpy(name.text, place, length);
    for (; *rest; rest++) {
        if (*rest != ']')
            name.text[length++] = *rest == '[' ? '.' : *rest;
    }
    return look_up(resolver, name.text);
}

/* Where the text has one of `marks` outside braces and quoted arguments; else at `end`. */
static const char *find_outside(const char *text, const char *end, const char *marks)
{
    const char *at = text;
    char previous = ',';

    for (int depth = 0; at < end && (depth > 0 || !strchr(marks, *at)); at++) {
        const char *closing = strchr("'\"", *at) && strchr(",:", previous)
                                  ? memchr(at + 1, *at, (size_t)(end - at - 1))
                                  : NULL;

        depth += (*at == '{') - (*at == '}');
        at = closing ? closing : at;
        previous = strchr(BLANKS, *at) ? previous : *at;
    }
    return at;
}

static json_t *expand_argument(struct resolver *resolver, const char *place, const char *text,
                               const char *end)
{
    while (text < end && strchr(BLANKS, *text))
        text++;
    while (text < end && strchr(BLANKS, end[-1]))
        end--;

    const size_t length = (size_t)(end - text);
    if (length == strlen("null") && text_starts_with(text, "null"))
        return json_null();
    if (length >= 2 && strchr("'\"", *text) && end[-1] == *text)
        return expand(resolver, place, text + 1, length - 2);
    return expand(resolver, place, text, length);
}

/* The resolved config is stored and tracked, which someone who knows Hydra would not expect. */
static json_t *read_variable(const struct resolver *resolver, const char *name, const char *value)
{
    char *stripped = text_format(resolver->error, "%s", value);

    if (!stripped)
        return NULL;
    secret_strip_uris(stripped);

    const bool is_secret = secret_is_name(name) || strcmp(stripped, value) != 0;
    free(stripped);
    if (is_secret)
        return REFUSE(
            resolver,
            "the variable %.100s seems to hold a secret, and its value would be stored in "
            "the run's config and sent to trackers; leave it in the environment or, if it "
            "is no secret, pass the value itself",
            name);
    if (strstr(value, "${"))
        return REFUSE(resolver,
                      "the variable %.100s holds a ${, which no value may; expand it in the shell",
                      name);
    return deferred_text(value, name, resolver->error);
}

static json_t *from_environment(struct resolver *resolver, const char *place, const char *text,
                                const char *end)
{
    const char *comma = find_outside(text, end, ",");

    if (comma < end && find_outside(comma + 1, end, ",") < end)
        return REFUSE(resolver,
                      "oc.env takes a name and one default; put a default with commas in quotes");

    json_t *given = expand_argument(resolver, place, text, comma);
    const char *name = json_is_string(given) ? json_string_value(given) : "";
    const char *found = getenv(name);
    json_t *value = NULL;

    if (given && found)
        value = read_variable(resolver, name, found);
    else if (given && comma < end)
        value = expand_argument(resolver, place, comma + 1, end);
    else if (given)
        value = REFUSE(resolver,
                       "the environment variable %.100s is not set; export it, or give a default, "
                       "as in ${oc.env:%.100s,DEFAULT}",
                       name, name);
    json_decref(given);
    return value;
}

/* Of what stands between ${ and }. Every key reads its value from text, so oc.decode is idle. */
static json_t *evaluate(struct resolver *resolver, const char *place, const char *text,
                        const char *end)
{
    text += strspn(text, BLANKS);

    const char *colon = find_outside(text, end, ":");
    if (text_starts_with(text, "oc.env:"))
        return from_environment(resolver, place, colon + 1, end);
    if (text_starts_with(text, "oc.decode:"))
        return expand_argument(resolver, place, colon + 1, end);
    if (text_starts_with(text, "now:"))
        return REFUSE(resolver,
                      "${now:...} would differ each time that the run is continued; leave "
                      "it out, or have the shell pass the date once");
    if (colon < end)
        return REFUSE(resolver,
                      "stint has no resolver '%.*s'; write ${a.b} for a key, or "
                      "${oc.env:NAME,DEFAULT} for an environment variable",
                      (int)MIN_OF(colon - text, 100), text);

    json_t *path = expand_argument(resolver, place, text, end);
    json_t *value =
        path ? follow(resolver, place, json_is_string(path) ? json_string_value(path) : "") : NULL;
    json_decref(path);
    return value;
}

/* `*at` is at a ${, and is moved past its }. */
static json_t *take_interpolation(struct resolver *resolver, const char *place, const char **at,
                                  const char *end)
{
    const char *start = *at;
    const char *closing = find_outside(start + 2, end, "}");

    if (closing == end)
        return REFUSE(resolver, "'%.*s' lacks its closing }", (int)MIN_OF(end - start, 100), start);
    if (resolver->depth == CONFIG_MAX_DEPTH)
        return REFUSE(resolver, "%.*s refers back to itself, or through more than %d others",
                      (int)MIN_OF(closing + 1 - start, 100), start, CONFIG_MAX_DEPTH);

    *at = closing + 1;
    resolver->depth++;
    json_t *value = evaluate(resolver, place, start + 2, closing);
    resolver->depth--;
    return value;
}

static bool is_spent(struct resolver *resolver, size_t bytes)
{
    resolver->bytes += bytes;
    if (++resolver->steps <= MAX_STEPS && resolver->bytes <= MAX_BYTES)
        return false;
    error_describe(resolver->error, STINT_BAD_INPUT,
                   "it expands past the limits of %d values and %d bytes", MAX_STEPS, MAX_BYTES);
    return true;
}

static int write_pieces(struct resolver *resolver, const char *place, const char *at,
                        const char *end, FILE *output)
{
    for (const char *next; (next = memmem(at, (size_t)(end - at), "${", 2));) {
        if (next > at && next[-1] == '\\')
            return error_input(resolver->error, "no value may hold a literal ${; remove the \\");
        fwrite(at, 1, (size_t)(next - at), output);
        at = next;

        json_t *value = take_interpolation(resolver, place, &at, end);
        const bool is_text = json_is_string(value);

        if (is_text)
            fputs(json_string_value(value), output);
        else if (value)
            error_describe(resolver->error, STINT_BAD_INPUT,
                           "%.*s %s, so it cannot be a part of other text",
                           (int)MIN_OF(at - next, 100), next,
                           json_is_null(value) ? "has no value" : "has several values");
        json_decref(value);
        if (!is_text)
            return -1;
    }
    fwrite(at, 1, (size_t)(end - at), output);
    return 0;
}

/* An interpolation that is the whole text may give a list, or null. */
static json_t *expand(struct resolver *resolver, const char *place, const char *text, size_t length)
{
    const char *end = text + length;
    char *joined = NULL;
    size_t size;

    if (is_spent(resolver, length))
        return NULL;
    if (length > 2 && text_starts_with(text, "${") && find_outside(text + 2, end, "}") == end - 1)
        return take_interpolation(resolver, place, &text, end);

    FILE *output = open_memstream(&joined, &size);
    int result = output ? write_pieces(resolver, place, text, end, output) : -1;

    if (!output || fclose(output) != 0)
        result = error_failure(resolver->error, "out of memory");

    json_t *value = result == 0 ? deferred_text(joined, place, resolver->error) : NULL;
    free(joined);
    return value;
}

static json_t *resolve(struct resolver *resolver, const char *place, const json_t *value)
{
    const char *text = json_string_value(value);
    struct config_name inner_place;
    const char *key;
    json_t *inner;
    int result = 0;

    if (text && strcmp(text, DEFERRED_MISSING) == 0)
        return REFUSE(resolver, "%s is " DEFERRED_MISSING ", so it needs a value; pass %s=...",
                      place, place);
    if (text)
        return expand(resolver, place, text, strlen(text));
    if (is_spent(resolver, 0))
        return NULL;

    json_t *copy = json_is_null(value)    ? json_null()
                   : json_is_array(value) ? json_array()
                                          : json_object();
    for (size_t i = 0; result == 0 && i < json_array_size(value); i++) {
        snprintf(inner_place.text, sizeof inner_place.text, "%.200s.%zu", place, i);
        result = json_array_append_new(
            copy, resolve(resolver, inner_place.text, json_array_get(value, i)));
    }
    json_object_foreach((json_t *)value, key, inner)
    {
        snprintf(inner_place.text, sizeof inner_place.text, "%.200s.%.50s", place, key);
        if (result == 0)
            result = json_object_set_new(copy, key, resolve(resolver, inner_place.text, inner));
    }

    if (result == 0)
        return copy;
    json_decref(copy);
    return NULL;
}

json_t *interpolation_resolve(const struct config *config, json_t *deferred, const char *name,
                              json_t *used, struct error *error)
{
    return look_up(&(struct resolver){config, deferred, used, .error = error}, name);
}
