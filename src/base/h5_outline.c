/* Follows the HDF5 File Format Specification, in the forms that HDF5 1.8 introduced: a superblock
 * and object headers of version 2, links and attributes within the headers, contiguous datasets.
 * Virtual datasets came with HDF5 1.10. */
#include "base/h5_outline.h"

#include "base/file.h"
#include "base/h5_seal.h"
#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "values are written as they are in memory");

#define NOWHERE UINT64_MAX

enum {
    MIN_HEAP_BYTES = 4096,
    HEAP_HEADER_BYTES = 16, /* of the heap, and of each object in it */
    MAX_HEAP_OBJECTS = 4096,
    UTF8 = 1
};

enum message {
    MESSAGE_SPACE = 0x01,
    MESSAGE_LINK_INFO = 0x02,
    MESSAGE_TYPE = 0x03,
    MESSAGE_FILL = 0x05,
    MESSAGE_LINK = 0x06,
    MESSAGE_LAYOUT = 0x08,
    MESSAGE_GROUP_INFO = 0x0a,
    MESSAGE_ATTRIBUTE = 0x0c,
    MESSAGE_ATTRIBUTE_INFO = 0x15
};

/* A datatype message: class and version, three bytes of traits, the size, and then properties. */
static const struct datatype {
    size_t length;
    unsigned char bytes[20];
} datatypes[] = {
    [H5_KIND_BYTE] = {12, {0x10, 0, 0, 0, 1, 0, 0, 0, 0, 0, 8, 0}},
    [H5_KIND_INT64] = {12, {0x10, 0x08, 0, 0, 8, 0, 0, 0, 0, 0, 64, 0}},
    [H5_KIND_FLOAT] = {20, {0x11, 0x20, 31, 0, 4, 0, 0, 0, 0, 0, 32, 0, 23, 8, 0, 23, 127}},
    [H5_KIND_DOUBLE] = {20, {0x11, 0x20, 63, 0, 8, 0, 0, 0, 0, 0, 64, 0, 52, 11, 0, 52, 0xff, 3}},
};

/* Of an attribute: a string in the heap, which h5py reads as str. */
static const struct datatype heap_text = {
    20, {0x19, 0x01, UTF8, 0, 16, 0, 0, 0, 0x10, 0, 0, 0, 1, 0, 0, 0, 0, 0, 8, 0}};

struct entry {
    char *name;
    struct h5_shape shape;
    uint64_t value; /* a dataset's offset, an attribute's bits, or a number in a heap */
    char *text;     /* of an attribute; or a virtual dataset's files, each followed by a NUL */
    size_t file_count;
    uint64_t heap;    /* the address of the one that has a virtual dataset's mappings */
    uint64_t address; /* of a dataset's header, or of the innermost finished group that it begins */
};

struct entries {
    struct entry *items;
    size_t count;
    size_t capacity;
};

struct h5_outline {
    struct entries attributes;
    struct entries datasets;
    uint64_t offset;
    unsigned char *bytes;
    size_t size;
    size_t capacity;
    bool failed;
};

size_t h5_shape_bytes(const struct h5_shape *shape)
{
    size_t bytes = datatypes[shape->kind].bytes[4];

    for (int axis = 0; axis < shape->rank; axis++)
        bytes *= shape->extents[axis];
    return bytes;
}

static void add(struct h5_outline *outline, struct entries *entries, const char *name,
                struct entry entry)
{
    struct error ignored;

    entry.name = strdup(name);
    if (entry.name && memory_reserve(&entries->items, &entries->capacity, entries->count + 1,
                                     sizeof entry, &ignored) == 0) {
        entries->items[entries->count++] = entry;
        return;
    }
    free(entry.name);
    free(entry.text);
    outline->failed = true;
}

void h5_outline_integer(struct h5_outline *outline, const char *name, int64_t value)
{
    add(outline, &outline->attributes, name,
        (struct entry){.shape.kind = H5_KIND_INT64, .value = (uint64_t)value});
}

void h5_outline_real(struct h5_outline *outline, const char *name, double value)
{
    struct entry entry = {.shape.kind = H5_KIND_DOUBLE};

    memcpy(&entry.value, &value, sizeof value);
    add(outline, &outline->attributes, name, entry);
}

void h5_outline_text(struct h5_outline *outline, const char *name, const char *text)
{
    char *copy = strdup(text);

    outline->failed |= !copy;
    add(outline, &outline->attributes, name, (struct entry){.text = copy});
}

void h5_outline_dataset(struct h5_outline *outline, const char *name, const struct h5_shape *shape,
                        uint64_t offset)
{
    add(outline, &outline->datasets, name, (struct entry){.shape = *shape, .value = offset});
}

void h5_outline_virtual(struct h5_outline *outline, const char *name, const struct h5_shape *shape,
                        const char *const *files)
{
    struct entry entry = {.shape = *shape};
    size_t bytes = 1;

    for (; files[entry.file_count]; entry.file_count++)
        bytes += strlen(files[entry.file_count]) + 1;

    char *end = entry.text = malloc(bytes);
    for (size_t i = 0; end && i < entry.file_count; i++)
        end = stpcpy(end, files[i]) + 1;
    outline->failed |= !end;
    add(outline, &outline->datasets, name, entry);
}

struct h5_outline *h5_outline_create(const char *format, int version, struct error *error)
{
    struct h5_outline *outline = memory_allocate(1, sizeof *outline, error);

    if (outline) {
        h5_outline_text(outline, "format", format);
        h5_outline_integer(outline, "version", version);
    }
    return outline;
}

static void release(const struct entries *entries)
{
    for (size_t i = 0; i < entries->count; i++) {
        free(entries->items[i].name);
        free(entries->items[i].text);
    }
    free(entries->items);
}

void h5_outline_destroy(struct h5_outline *outline)
{
    if (!outline)
        return;

    release(&outline->attributes);
    release(&outline->datasets);
    free(outline->bytes);
    free(outline);
}

static uint32_t rotate(uint32_t word, int bits)
{
    return word << bits | word >> (32 - bits);
}

/* Bob Jenkins' lookup3, with which HDF5 guards its structures. `size` is not 0. */
static uint32_t lookup3(const unsigned char *bytes, size_t size)
{
    static const int mixing[] = {4, 6, 8, 16, 19, 4};
    static const int finishing[] = {14, 11, 25, 16, 4, 14, 24};
    const uint32_t seed = 0xdeadbeef + (uint32_t)size;
    uint32_t state[3] = {seed, seed, seed};

    for (size_t done = 0; done < size; done += sizeof state) {
        uint32_t words[3] = {0};

        memcpy(words, bytes + done, MIN_OF(size - done, sizeof words));
        for (int i = 0; i < 3; i++)
            state[i] += words[i];
        for (size_t i = 0; size - done > sizeof state && i < COUNT_OF(mixing); i++) {
            uint32_t *before = &state[(i + 2) % 3];

            state[i % 3] = (state[i % 3] - *before) ^ rotate(*before, mixing[i]);
            *before += state[(i + 1) % 3];
        }
    }

    for (size_t i = 0; i < COUNT_OF(finishing); i++) {
        const uint32_t before = state[(i + 1) % 3];

        state[(i + 2) % 3] = (state[(i + 2) % 3] ^ before) - rotate(before, finishing[i]);
    }
    return state[2];
}

/* Zeros, if `bytes` is NULL. */
static void put(struct h5_outline *outline, const void *bytes, size_t size)
{
    struct error ignored;

    if (outline->failed || memory_reserve(&outline->bytes, &outline->capacity, outline->size + size,
                                          1, &ignored) < 0) {
        outline->failed = true;
        return;
    }
    if (bytes)
        memcpy(outline->bytes + outline->size, bytes, size);
    else
        memset(outline->bytes + outline->size, 0, size);
    outline->size += size;
}

static void put_number(struct h5_outline *outline, uint64_t value, size_t size)
{
    put(outline, &value, size);
}

static void amend_number(struct h5_outline *outline, size_t place, uint64_t value, size_t size)
{
    if (!outline->failed)
        memcpy(outline->bytes + place, &value, size);
}

static void begin_message(struct h5_outline *outline, enum message message, size_t size)
{
    outline->failed |= size > UINT16_MAX;
    put_number(outline, message, 1);
    put_number(outline, size, 2);
    put_number(outline, 0, 1);
}

static void put_message(struct h5_outline *outline, enum message message, const void *bytes,
                        size_t size)
{
    begin_message(outline, message, size);
    put(outline, bytes, size);
}

/* Says that the links, or the attributes, are in the header itself and have no index. */
static void put_compact_info(struct h5_outline *outline, enum message message)
{
    begin_message(outline, message, 18);
    put(outline, NULL, 2);
    put_number(outline, NOWHERE, 8);
    put_number(outline, NOWHERE, 8);
}

static size_t begin_header(struct h5_outline *outline)
{
    const size_t start = outline->size;

    put(outline, "OHDR\2\2\0\0\0\0", 10); /* version 2, with a length of 4 bytes */
    return start;
}

/* Returns its address. */
static uint64_t end_header(struct h5_outline *outline, size_t start)
{
    amend_number(outline, start + 6, outline->size - start - 10, 4);
    if (!outline->failed)
        put_number(outline, lookup3(outline->bytes + start, outline->size - start), 4);
    return outline->offset + start;
}

static size_t begin_heap(struct h5_outline *outline)
{
    const size_t start = outline->size;

    put(outline, "GCOL\1\0\0\0\0\0\0\0\0\0\0\0", HEAP_HEADER_BYTES);
    return start;
}

/* Object 0 is the free space. */
static void end_heap(struct h5_outline *outline, size_t start)
{
    const size_t used = outline->size - start;
    const size_t size = MAX_OF(used + HEAP_HEADER_BYTES, MIN_HEAP_BYTES);

    put_number(outline, 0, 8);
    put_number(outline, size - used, 8);
    put(outline, NULL, size - used - HEAP_HEADER_BYTES);
    amend_number(outline, start + 8, size, 8);
}

/* It comes first, and so lies at the outline's offset. */
static void put_heap(struct h5_outline *outline)
{
    uint64_t texts = 0;

    begin_heap(outline);
    for (size_t i = 0; i < outline->attributes.count; i++) {
        struct entry *attribute = &outline->attributes.items[i];

        if (!attribute->text)
            continue;

        const size_t length = strlen(attribute->text);
        attribute->value = ++texts;
        put_number(outline, attribute->value, 8);
        put_number(outline, length, 8);
        put(outline, attribute->text, length);
        put(outline, NULL, ROUND_UP(length, 8) - length);
    }
    end_heap(outline, 0);
}

/* As an object of a heap. */
static void put_mappings(struct h5_outline *outline, const struct entry *dataset)
{
    static const unsigned char select_all[16] = {3, 0, 0, 0, 1};
    const char *file = dataset->text;

    put_number(outline, dataset->value, 8);
    put_number(outline, 0, 8);

    const size_t start = outline->size;
    put_number(outline, 0, 1); /* the version */
    put_number(outline, dataset->file_count, 8);
    for (size_t i = 0; i < dataset->file_count; i++, file += strlen(file) + 1) {
        put(outline, file, strlen(file) + 1);
        /* A source's name is a pattern. */
        for (const char *letter = dataset->name; *letter; letter++)
            put(outline, *letter == '%' ? "%%" : letter, *letter == '%' ? 2 : 1);
        put(outline, NULL, 1);
        put(outline, select_all, sizeof select_all);
        put(outline, select_all, sizeof select_all);
    }
    if (!outline->failed)
        put_number(outline, lookup3(outline->bytes + start, outline->size - start), 4);

    const size_t size = outline->size - start;
    amend_number(outline, start - 8, size, 8);
    put(outline, NULL, ROUND_UP(size, 8) - size);
}

static void put_mapping_heaps(struct h5_outline *outline)
{
    size_t start = 0;
    uint64_t objects = 0;

    for (size_t i = 0; !outline->failed && i < outline->datasets.count; i++) {
        struct entry *dataset = &outline->datasets.items[i];

        if (!dataset->text)
            continue;
        if (objects == 0)
            start = begin_heap(outline);
        dataset->heap = outline->offset + start;
        dataset->value = ++objects;
        put_mappings(outline, dataset);
        if (objects == MAX_HEAP_OBJECTS) {
            end_heap(outline, start);
            objects = 0;
        }
    }
    if (objects > 0)
        end_heap(outline, start);
}

static void put_attribute(struct h5_outline *outline, const struct entry *attribute)
{
    static const unsigned char scalar[] = {2, 0, 0, 0};
    const struct datatype *type = attribute->text ? &heap_text : &datatypes[attribute->shape.kind];
    const size_t name_bytes = strlen(attribute->name) + 1;

    begin_message(outline, MESSAGE_ATTRIBUTE,
                  9 + name_bytes + type->length + sizeof scalar + type->bytes[4]);
    put(outline, "\3\0", 2);
    put_number(outline, name_bytes, 2);
    put_number(outline, type->length, 2);
    put_number(outline, sizeof scalar, 2);
    put_number(outline, UTF8, 1);
    put(outline, attribute->name, name_bytes);
    put(outline, type->bytes, type->length);
    put(outline, scalar, sizeof scalar);

    if (attribute->text) {
        put_number(outline, strlen(attribute->text), 4);
        put_number(outline, outline->offset, 8);
    }
    put_number(outline, attribute->value, attribute->text ? 4 : 8);
}

static uint64_t put_dataset(struct h5_outline *outline, const struct entry *dataset)
{
    const struct h5_shape *shape = &dataset->shape;
    const struct datatype *type = &datatypes[shape->kind];
    const size_t bytes = h5_shape_bytes(shape);
    const size_t rank = (size_t)shape->rank;
    const size_t start = begin_header(outline);

    begin_message(outline, MESSAGE_SPACE, 4 + 8 * rank);
    put(outline, (unsigned char[]){2, (unsigned char)rank, 0, rank > 0}, 4);
    put(outline, shape->extents, 8 * rank);

    put_message(outline, MESSAGE_TYPE, type->bytes, type->length);
    if (dataset->text) {
        put_message(outline, MESSAGE_FILL, "\3\52\4\0\0\0\0\0\300\177", 10); /* NaN */
        begin_message(outline, MESSAGE_LAYOUT, 14);
        put(outline, "\4\3", 2); /* version 4; virtual */
        put_number(outline, dataset->heap, 8);
        put_number(outline, dataset->value, 4);
        return end_header(outline, start);
    }
    put_message(outline, MESSAGE_FILL, "\3\12", 2); /* version 3; none is set */

    begin_message(outline, MESSAGE_LAYOUT, 18);
    put(outline, "\3\1", 2); /* version 3; contiguous */
    put_number(outline, bytes > 0 ? dataset->value : NOWHERE, 8);
    put_number(outline, bytes, 8);
    return end_header(outline, start);
}

/* Of the sorted datasets before `end`, the first that is not within the same member as `first`, of
 * the group whose path takes `depth` bytes of their names. */
static struct entry *after_member(struct entry *first, const struct entry *end, size_t depth)
{
    const size_t length = depth + strcspn(first->name + depth, "/") + 1;
    struct entry *next = first + 1;

    while (next < end && strncmp(next->name, first->name, length) == 0)
        next++;
    return next;
}

/* Its members come before it, so that it knows their addresses. */
static uint64_t put_group(struct h5_outline *outline, struct entry *first, const struct entry *end,
                          size_t depth)
{
    for (struct entry *member = first; member < end; member = after_member(member, end, depth)) {
        const char *slash = strchr(member->name + depth, '/');

        member->address = slash ? put_group(outline, member, after_member(member, end, depth),
                                            (size_t)(slash - member->name) + 1)
                                : put_dataset(outline, member);
    }

    const size_t start = begin_header(outline);
    put_compact_info(outline, MESSAGE_LINK_INFO);
    put_message(outline, MESSAGE_GROUP_INFO, NULL, 2);
    for (struct entry *member = first; member < end; member = after_member(member, end, depth)) {
        const size_t length = strcspn(member->name + depth, "/");

        begin_message(outline, MESSAGE_LINK, 13 + length);
        put(outline, (unsigned char[]){1, 0x11, UTF8}, 3); /* a length of 2 bytes, and a charset */
        put_number(outline, length, 2);
        put(outline, member->name + depth, length);
        put_number(outline, member->address, 8);
    }

    if (depth == 0)
        put_compact_info(outline, MESSAGE_ATTRIBUTE_INFO);
    for (size_t i = 0; depth == 0 && i < outline->attributes.count; i++)
        put_attribute(outline, &outline->attributes.items[i]);
    return end_header(outline, start);
}

static void fill_front(const struct h5_outline *outline, uint64_t root, uint64_t file_bytes,
                       unsigned char *front)
{
    const uint64_t addresses[] = {0, NOWHERE, file_bytes, root}; /* base, extension, end, root */
    static const unsigned char opening[] = {0x89, 'H',  'D', 'F', '\r', '\n',
                                            0x1a, '\n', 2,   8,   8,    0};
    struct h5_seal seal = {.file_bytes = file_bytes,
                           .outline_offset = outline->offset,
                           .outline_bytes = outline->size};

    memcpy(front, opening, sizeof opening);
    memcpy(front + sizeof opening, addresses, sizeof addresses);
    const uint32_t checksum = lookup3(front, H5_SUPERBLOCK_BYTES - sizeof checksum);
    memcpy(front + H5_SUPERBLOCK_BYTES - sizeof checksum, &checksum, sizeof checksum);

    snprintf(seal.format, sizeof seal.format, "%s", outline->attributes.items[0].text);
    h5_seal_apply(front, seal, outline->bytes);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct entry *)left)->name, ((const struct entry *)right)->name);
}

int h5_outline_encode(struct h5_outline *outline, uint64_t offset, uint64_t file_bytes,
                      struct h5_encoding *encoding, struct error *error)
{
    struct entry *datasets = outline->datasets.items;
    const size_t count = outline->datasets.count;

    if (count > 0)
        qsort(datasets, count, sizeof *datasets, by_name);
    outline->offset = offset;
    put_heap(outline);
    put_mapping_heaps(outline);

    const uint64_t root = put_group(outline, datasets, count > 0 ? datasets + count : datasets, 0);
    if (outline->failed)
        return error_failure(error, "out of memory while laying out an HDF5 file");

    *encoding = (struct h5_encoding){.bytes = outline->bytes, .size = outline->size};
    fill_front(outline, root, MAX_OF(file_bytes, offset + outline->size), encoding->front);
    return 0;
}

int h5_outline_finish(struct h5_outline *outline, struct file_draft *draft, uint64_t end,
                      struct error *error)
{
    struct h5_encoding encoding;

    if (h5_outline_encode(outline, end, 0, &encoding, error) < 0 ||
        file_draft_write(draft, end, encoding.bytes, encoding.size, error) < 0)
        return -1;
    return file_draft_write(draft, 0, encoding.front, sizeof encoding.front, error);
}
