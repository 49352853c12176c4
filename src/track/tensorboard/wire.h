/* The bytes of TensorBoard's files: protocol buffers, in records that carry checksums. */
#ifndef STINT_TRACK_TENSORBOARD_WIRE_H
#define STINT_TRACK_TENSORBOARD_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Bytes being written. A zeroed one is empty, and its owner frees `bytes`. */
struct wire {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
    bool failed; /* for want of memory, at some time; it then takes no more */
};

/* Bytes being read, which this does not own. */
struct wire_span {
    const uint8_t *bytes;
    size_t size;
};

void wire_append(struct wire *wire, const void *bytes, size_t size);

/* These add a field. */
void wire_integer(struct wire *wire, int field, int64_t value);
void wire_float(struct wire *wire, int field, float value);
void wire_double(struct wire *wire, int field, double value);
void wire_bytes(struct wire *wire, int field, const void *bytes, size_t size);
void wire_text(struct wire *wire, int field, const char *text);

/* Between the two go the fields of a message that is itself a field. */
size_t wire_open(struct wire *wire, int field);
void wire_close(struct wire *wire, size_t opened);

/* Between the two go the fields of a record's message. */
size_t wire_open_record(struct wire *wire);
void wire_close_record(struct wire *wire, size_t opened);

/* Takes the first record off `file`. False at the end, and at one that is cut short or damaged. */
bool wire_take_record(struct wire_span *file, struct wire_span *message);

/* Of the first such field: the integer or 0, and the bytes or none. */
int64_t wire_find_integer(struct wire_span message, int field);
struct wire_span wire_find_bytes(struct wire_span message, int field);

#endif
