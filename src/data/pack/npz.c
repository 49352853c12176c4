/* NumPy's .npz files: zip archives of .npy files, of which one is the inputs and one the labels. */
#include "data/pack/dense.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <zip.h>

#define ENDING ".npy"

enum {
    FIRST_NAME_LENGTH = 26, /* where in an archive that stands */
    FIRST_NAME = 30,
    MAX_ARRAYS = 1000
};

static const char *const INPUT_WORDS[] = {"x",     "data",   "input",    "inputs",
                                          "image", "images", "features", NULL};
static const char *const LABEL_WORDS[] = {"y", "target", "targets", "label", "labels", NULL};

/* The arrays, as numpy.load() names them. */
struct members {
    struct name_list names;
    int64_t indexes[MAX_ARRAYS];
};

static bool recognise(const char *start, size_t size)
{
    const uint8_t *length = (const uint8_t *)start + FIRST_NAME_LENGTH;

    if (size < FIRST_NAME || !text_starts_with(start, "PK\x03\x04"))
        return false;

    const size_t end = FIRST_NAME + (size_t)(length[0] | length[1] << 8);
    return end <= size && text_starts_with(start + end - strlen(ENDING), ENDING);
}

static int list_members(struct members *members, const struct stream *stream, struct error *error)
{
    for (int64_t index = 0; index < zip_get_num_entries(stream->archive, 0); index++) {
        const char *name = zip_get_name(stream->archive, (zip_uint64_t)index, 0);

        if (!name || !text_ends_with(name, ENDING))
            continue;
        if (members->names.count == MAX_ARRAYS)
            return error_input(
                error, "%s holds more than the limit of %d arrays; stack the samples in one",
                stream->path, MAX_ARRAYS);

        members->indexes[members->names.count] = index;
        if (names_add(&members->names, name, error) < 0)
            return -1;
        members->names.items[members->names.count - 1][strlen(name) - strlen(ENDING)] = '\0';
    }
    return 0;
}

/* Whether the name has one of the words, as x_train does. `rest` gets the name without it. */
static bool is_called(const char *name, const char *const *words, struct phrase *rest)
{
    for (const char *word = name; *word; word += word[0] != '\0') {
        const size_t length = strcspn(word, "_- ");

        for (size_t i = 0; words[i]; i++) {
            if (strlen(words[i]) == length && strncasecmp(word, words[i], length) == 0) {
                snprintf(rest->text, sizeof rest->text, "%.*s%s", (int)(word - name), name,
                         word + length);
                return true;
            }
        }
        word += length;
    }
    return false;
}

/* The only array with one of the words, and with that `rest` unless it is NULL; or -1. */
static int64_t find_called(const struct name_list *names, const char *const *words,
                           const char *rest)
{
    int64_t found = -1;
    struct phrase own;

    for (size_t i = 0; i < names->count; i++) {
        if (!is_called(names->items[i], words, &own) || (rest && strcmp(own.text, rest) != 0))
            continue;
        if (found >= 0)
            return -1;
        found = (int64_t)i;
    }
    return found;
}

/* numpy.savez(path, x, y) calls them arr_0 and arr_1. */
static int64_t find_inputs(struct name_list *names, const char *given)
{
    if (given)
        return names_find(names, given);
    if (names->count == 1)
        return 0;

    const int64_t called = find_called(names, INPUT_WORDS, NULL);
    if (called >= 0 || names->count != 2)
        return called;

    const int64_t labels = find_called(names, LABEL_WORDS, NULL);
    return labels >= 0 ? 1 - labels : names_find(names, "arr_0");
}

static int64_t find_labels(struct name_list *names, const struct source_options *options)
{
    const int64_t inputs = find_inputs(names, options->member);
    struct phrase rest;

    if (options->targets.count > 0)
        return options->targets.count == 1 ? names_find(names, options->targets.items[0]) : -1;
    if (names->count == 1)
        return options->labels_beside_inputs ? -1 : 0;
    if (inputs >= 0 && is_called(names->items[inputs], INPUT_WORDS, &rest))
        return find_called(names, LABEL_WORDS, rest.text);
    if (inputs >= 0 && strcmp(names->items[inputs], "arr_0") == 0 && names->count == 2)
        return names_find(names, "arr_1");
    return find_called(names, LABEL_WORDS, NULL);
}

static int enter_member(const struct source *source, struct stream *stream, struct members *members,
                        struct error *error)
{
    const struct source_options *options = source->options;
    const bool labels = source->parts == SOURCE_LABELS;

    if (members->names.count == 0)
        return error_input(error, "%s holds no NumPy array; copy or download it again",
                           stream->path);

    const int64_t chosen = labels ? find_labels(&members->names, options)
                                  : find_inputs(&members->names, options->member);

    if (chosen >= 0)
        return stream_enter(stream, members->indexes[chosen], error);

    error_describe(
        error, STINT_BAD_INPUT, "%s: name the array of %s; its arrays are ", stream->path,
        labels ? "labels with --target, or their file with --labels" : "inputs with --input");
    names_append_to_error(&members->names, error);
    return -1;
}

static int open_npz(struct source *source, struct error *error)
{
    struct members members = {0};
    struct stream stream;
    const bool is_open = stream_open_archive(&stream, source->path.text, error) == 0 &&
                         list_members(&members, &stream, error) == 0 &&
                         enter_member(source, &stream, &members, error) == 0;

    names_clear(&members.names);
    if (is_open)
        return dense_adopt(source, &stream, npy_read_header, error);
    stream_close(&stream);
    return -1;
}

const struct source_type npz_source = {
    .name = "a NumPy archive",
    .unit = "sample",
    .feature = FEATURE_CHANNELS,
    .has_members = true,
    .recognise = recognise,
    .open = open_npz,
    .next = dense_next,
    .close = dense_close,
};
