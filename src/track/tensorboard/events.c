#include "track/tensorboard/events.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The numbers of fields, from TensorBoard's .proto files. */
enum {
    EVENT_WALL_TIME = 1,
    EVENT_STEP_NUMBER = 2,
    EVENT_FILE_VERSION = 3,
    EVENT_SUMMARY = 5,
    EVENT_SESSION_LOG = 7,
    SESSION_LOG_STATUS = 1,
    SUMMARY_VALUE = 1,
    VALUE_TAG = 1,
    VALUE_SIMPLE = 2,
    VALUE_IMAGE = 4,
    VALUE_TENSOR = 8,
    VALUE_METADATA = 9,
    IMAGE_HEIGHT = 1,
    IMAGE_WIDTH = 2,
    IMAGE_COLORSPACE = 3,
    IMAGE_ENCODED = 4,
    TENSOR_TYPE = 1,
    TENSOR_STRING = 8,
    METADATA_PLUGIN = 1,
    PLUGIN_NAME = 1,
    PLUGIN_CONTENT = 2,
    HPARAMS_START = 3,
    HPARAMS_END = 4,
    START_HPARAMS = 1,
    START_DATE = 5,
    END_STATUS = 1,
    END_DATE = 2,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
    HPARAM_NUMBER = 2,
    HPARAM_STRING = 3,
    HPARAM_FLAG = 4
};

/* And the values of some. */
enum {
    SESSION_START = 1,
    COLORSPACE_RGB = 3,
    TYPE_STRING = 7,
    STATUS_SUCCESS = 1,
    STATUS_FAILURE = 2
};

/* An event being written, with the messages in it that are still open. */
struct draft {
    struct wire *wire;
    size_t record;
    size_t opened[8];
    int depth;
};

static struct draft begin_event(struct wire *wire, struct moment moment)
{
    const struct draft draft = {wire, .record = wire_open_record(wire)};

    wire_double(wire, EVENT_WALL_TIME, moment.date);
    wire_integer(wire, EVENT_STEP_NUMBER, moment.step);
    return draft;
}

static void enter(struct draft *draft, int field)
{
    draft->opened[draft->depth++] = wire_open(draft->wire, field);
}

static void leave(struct draft *draft, int levels)
{
    while (levels-- > 0)
        wire_close(draft->wire, draft->opened[--draft->depth]);
}

static void end_event(struct draft *draft)
{
    leave(draft, draft->depth);
    wire_close_record(draft->wire, draft->record);
}

static struct draft begin_value(struct wire *wire, struct moment moment, const char *tag)
{
    struct draft draft = begin_event(wire, moment);

    enter(&draft, EVENT_SUMMARY);
    enter(&draft, SUMMARY_VALUE);
    wire_text(wire, VALUE_TAG, tag);
    return draft;
}

static void enter_plugin(struct draft *draft, const char *name)
{
    enter(draft, VALUE_METADATA);
    enter(draft, METADATA_PLUGIN);
    wire_text(draft->wire, PLUGIN_NAME, name);
}

void events_add_start(struct wire *wire, struct moment moment)
{
    struct draft draft = begin_event(wire, (struct moment){0, moment.date});

    wire_text(wire, EVENT_FILE_VERSION, "brain.Event:2");
    end_event(&draft);

    draft = begin_event(wire, moment);
    enter(&draft, EVENT_SESSION_LOG);
    wire_integer(wire, SESSION_LOG_STATUS, SESSION_START);
    end_event(&draft);
}

void events_add_scalar(struct wire *wire, struct moment moment, const char *tag, double value)
{
    struct draft draft = begin_value(wire, moment, tag);

    wire_float(wire, VALUE_SIMPLE, (float)value);
    end_event(&draft);
}

void events_add_grid(struct wire *wire, struct moment moment, const char *tag,
                     const struct grid *grid)
{
    struct draft draft = begin_value(wire, moment, tag);

    enter(&draft, VALUE_IMAGE);
    wire_integer(wire, IMAGE_HEIGHT, grid->height);
    wire_integer(wire, IMAGE_WIDTH, grid->width);
    wire_integer(wire, IMAGE_COLORSPACE, COLORSPACE_RGB);
    wire_bytes(wire, IMAGE_ENCODED, grid->png, grid->png_size);
    end_event(&draft);
}

/* Indented lines are code to Markdown, and unlike a fence no text can end them. */
void events_add_text(struct wire *wire, struct moment moment, const char *tag, const char *text)
{
    struct draft draft = begin_value(wire, moment, tag);

    enter(&draft, VALUE_TENSOR);
    wire_integer(wire, TENSOR_TYPE, TYPE_STRING);
    enter(&draft, TENSOR_STRING);
    while (*text) {
        const size_t length = strcspn(text, "\r\n");

        wire_append(wire, "    ", 4);
        wire_append(wire, text, length);
        wire_append(wire, "\n", 1);
        text += length + (text[length] != '\0');
    }
    leave(&draft, 2);
    enter_plugin(&draft, "text");
    end_event(&draft);
}

static struct draft begin_hparams(struct wire *wire, struct moment moment, const char *tag,
                                  int field)
{
    struct draft draft = begin_value(wire, moment, tag);

    enter_plugin(&draft, "hparams");
    enter(&draft, PLUGIN_CONTENT);
    enter(&draft, field);
    return draft;
}

static void add_hparam(struct wire *wire, const char *text)
{
    char *end;
    const double number = strtod(text, &end);

    if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0)
        wire_integer(wire, HPARAM_FLAG, text[0] == 't');
    else if (end > text && !*end && fabs(number) <= 0x1p53)
        wire_double(wire, HPARAM_NUMBER, number);
    else
        wire_text(wire, HPARAM_STRING, text);
}

void events_add_hparams(struct wire *wire, double date, json_t *settings)
{
    struct draft draft =
        begin_hparams(wire, (struct moment){0, date}, EVENTS_HPARAMS_START, HPARAMS_START);
    const char *key;
    json_t *value;

    json_object_foreach(settings, key, value)
    {
        enter(&draft, START_HPARAMS);
        wire_text(wire, ENTRY_KEY, key);
        enter(&draft, ENTRY_VALUE);
        add_hparam(wire, json_string_value(value));
        leave(&draft, 2);
    }
    wire_double(wire, START_DATE, date);
    end_event(&draft);
}

void events_add_outcome(struct wire *wire, struct moment moment, bool success)
{
    struct draft draft = begin_hparams(wire, moment, EVENTS_HPARAMS_END, HPARAMS_END);

    wire_integer(wire, END_STATUS, success ? STATUS_SUCCESS : STATUS_FAILURE);
    wire_double(wire, END_DATE, moment.date);
    end_event(&draft);
}

int64_t events_step(struct wire_span event)
{
    return wire_find_integer(event, EVENT_STEP_NUMBER);
}

static struct wire_span value_of(struct wire_span event)
{
    return wire_find_bytes(wire_find_bytes(event, EVENT_SUMMARY), SUMMARY_VALUE);
}

struct wire_span events_tag(struct wire_span event)
{
    return wire_find_bytes(value_of(event), VALUE_TAG);
}

struct wire_span events_text(struct wire_span event)
{
    return wire_find_bytes(wire_find_bytes(value_of(event), VALUE_TENSOR), TENSOR_STRING);
}
