#include "data/pack/token_file.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/pack/dense.h"

#include <inttypes.h>
#include <stdlib.h>
#include <utf8proc.h>

enum {
    LLMC_HEADER_BYTES = 1024,
    LLMC_EVALUATION_MAGIC = 20240522,
    LONGEST_CHARACTER = 4, /* bytes, in any encoding */
    LEAST_EVIDENCE = 256   /* bytes, to tell by them what a file is */
};

static const struct token_format formats[] = {
    {"characters", TOKENS_CHARACTERS, 1},
    {"bytes", TOKENS_BYTES, 1},
    {"uint16", TOKENS_IDS, 2},
    {"uint32", TOKENS_IDS, 4},
};

static const struct encoding {
    const char *name;
    const char *mark;
    size_t mark_bytes;
    size_t unit_bytes;
    bool big_endian;
} encodings[] = {
    {"UTF-32", "\xff\xfe\0\0", 4, 4}, {"UTF-32", "\0\0\xfe\xff", 4, 4, true},
    {"UTF-16", "\xff\xfe", 2, 2},     {"UTF-16", "\xfe\xff", 2, 2, true},
    {"UTF-8", "\xef\xbb\xbf", 3, 1},  {"UTF-8", "", 0, 1},
};

/* llm.c's header is 256 of int32, which begin with a magic number, a version and the count. */
static const struct {
    uint32_t magic;
    uint32_t version;
    size_t bytes;
} llmc_headers[] = {{20240520, 1, 2}, {20240801, 7, 4}};

struct token_file {
    struct stream stream;
    const struct token_format *format;
    const struct encoding *encoding;
    size_t id_bytes; /* as the file has them */
    bool big_endian;
    bool is_signed;
    int64_t stated; /* tokens, by a header; or -1 */
    int64_t given;  /* tokens so far */
    int64_t line;
    bool follows_return;
    bool has_ended;
    size_t next; /* the first of the bytes that is unread */
    size_t size;
    uint8_t bytes[TOKEN_FILE_PIECE];
    uint32_t values[TOKEN_FILE_PIECE];
};

const struct token_format *token_format_named(const char *name, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcmp(formats[i].name, name) == 0)
            return &formats[i];
    }
    error_describe(error, STINT_BAD_INPUT,
                   "--tokens is '%s', but must be characters, bytes, uint16 or uint32", name);
    return NULL;
}

static int refill(struct token_file *file, struct error *error)
{
    const size_t kept = file->size - file->next;

    memmove(file->bytes, file->bytes + file->next, kept);

    const int64_t read =
        stream_read(&file->stream, file->bytes + kept, sizeof file->bytes - kept, error);
    file->next = 0;
    file->size = kept + (size_t)MAX_OF(read, 0);
    file->has_ended = file->size < sizeof file->bytes;
    return read < 0 ? -1 : 0;
}

static uint64_t wide_number_at(const uint8_t *bytes, size_t size, bool big_endian)
{
    uint64_t number = 0;

    for (size_t i = 0; i < size; i++)
        number = number << 8 | bytes[big_endian ? i : size - 1 - i];
    return number;
}

static uint32_t number_at(const uint8_t *bytes, size_t size, bool big_endian)
{
    return (uint32_t)wide_number_at(bytes, size, big_endian);
}

static bool begins_with(const struct token_file *file, const char *start, size_t size)
{
    return file->size >= size && memcmp(file->bytes, start, size) == 0;
}

static int refuse_lookalike(const struct token_file *file, struct error *error)
{
    static const char *const lookalikes[][2] = {
        {"version https://git-lfs", "is a Git LFS pointer, not the data; fetch that with 'git lfs "
                                    "pull'"},
        {"\x89HDF\r\n", "is an HDF5 file, which needs no packing; name it as data.train.path, and "
                        "set data.context"},
        {"\xfd\x37zXZ", "is compressed with xz; decompress it first"},
        {"\x28\xb5\x2f\xfd", "is compressed with zstd; decompress it first"},
        {"\x04\x22\x4d\x18", "is compressed with LZ4; decompress it first"},
        {"7z\xbc\xaf\x27\x1c", "is a 7-Zip archive; decompress it first"},
        {"PK\x03\x04", "is a zip archive, as .npz and .pt files are; decompress it first, or save "
                       "its ids with numpy.save()"},
    };

    for (size_t i = 0; i < COUNT_OF(lookalikes); i++) {
        if (begins_with(file, lookalikes[i][0], strlen(lookalikes[i][0])))
            return error_input(error, "%s %s", file->stream.path, lookalikes[i][1]);
    }
    if (begins_with(file, "BZh", 3) && file->size >= 10 &&
        memcmp(file->bytes + 4, "1AY&SY", 6) == 0)
        return error_input(error, "%s is compressed with bzip2; decompress it first",
                           file->stream.path);
    return 0;
}

static void begin_text(struct token_file *file)
{
    file->encoding = encodings;
    while (!begins_with(file, file->encoding->mark, file->encoding->mark_bytes))
        file->encoding++;

    if (file->format->unit == TOKENS_CHARACTERS)
        file->next = file->encoding->mark_bytes;
    else if (file->encoding->mark_bytes > 0)
        log_warning("%s begins with the byte order mark of %s, and --tokens bytes takes every byte "
                    "as it is; if that is not meant, save it as UTF-8 without a BOM",
                    file->stream.path, file->encoding->name);
    else if (memmem(file->bytes, file->size, "\r\n", 2) && !memchr(file->bytes, 0, file->size))
        log_warning("%s has CRLF line endings, and --tokens bytes takes every byte as it is; if "
                    "that is not meant, save it with LF",
                    file->stream.path);
}

static int check_width(const struct token_file *file, size_t bytes, const char *evidence,
                       struct error *error)
{
    if (bytes == file->format->bytes)
        return 0;
    return error_input(error, "%s holds ids of %zu bits, as %s; pack it with --tokens uint%zu",
                       file->stream.path, 8 * bytes, evidence, 8 * bytes);
}

static int begin_numpy(struct token_file *file, struct error *error)
{
    struct dense_header header = {0};

    if (stream_seek(&file->stream, 0, error) < 0 ||
        npy_read_header(&file->stream, &header, error) < 0)
        return -1;

    if (header.characters > 0 || !number_is_whole(header.type))
        return error_input(error, "%s is a NumPy file, but not of integers; save the ids as those",
                           file->stream.path);
    if (header.rank != 1)
        return error_input(error, "%s has %d axes, but must be one sequence; save array.ravel()",
                           file->stream.path, header.rank);

    file->id_bytes = number_bytes(header.type);
    file->big_endian = header.big_endian;
    file->is_signed = header.type >= NUMBER_I8;
    file->stated = header.extents[0];
    file->next = file->size;
    return refill(file, error);
}

/* Whether all bytes from `skipped` on in each group of so many are 0, and not all the others. */
static bool has_empty_tops(const struct token_file *file, size_t group, size_t skipped,
                           uint8_t most)
{
    bool has_more = false;

    for (size_t i = 0; i < file->size; i++) {
        if (i % group >= skipped && file->bytes[i] > (i % group == skipped ? most : 0))
            return false;
        has_more |= file->bytes[i] > most;
    }
    return has_more && file->size >= LEAST_EVIDENCE && file->size % group == 0;
}

static bool is_plain_text(const struct token_file *file)
{
    for (size_t i = 0; i < file->size; i++) {
        if (file->bytes[i] < '\t' || (file->bytes[i] > '\r' && file->bytes[i] < ' '))
            return false;
    }
    return file->size >= LEAST_EVIDENCE && memchr(file->bytes, ' ', file->size);
}

static int begin_ids(struct token_file *file, struct error *error)
{
    const char *path = file->stream.path;

    if (begins_with(file, "\x93NUMPY", strlen("\x93NUMPY")))
        return begin_numpy(file, error);

    for (size_t i = 0; file->size >= LLMC_HEADER_BYTES && i < COUNT_OF(llmc_headers); i++) {
        if (number_at(file->bytes, 4, false) != llmc_headers[i].magic)
            continue;
        if (number_at(file->bytes + 4, 4, false) != llmc_headers[i].version)
            return error_input(error,
                               "%s has llm.c's header in version %" PRIu32 ", which stint does "
                               "not know; write the ids alone, with array.tofile()",
                               path, number_at(file->bytes + 4, 4, false));
        file->stated = number_at(file->bytes + 8, 4, false);
        file->next = LLMC_HEADER_BYTES;
        return check_width(file, llmc_headers[i].bytes, "its header says", error);
    }

    if (file->size >= LLMC_HEADER_BYTES &&
        number_at(file->bytes, 4, false) == LLMC_EVALUATION_MAGIC)
        return error_input(error,
                           "%s is one of llm.c's files of multiple-choice questions, such as "
                           "HellaSwag, and no sequence of tokens; leave it out",
                           path);
    if (is_plain_text(file))
        return error_input(
            error,
            "%s is text, not a raw file of ids; pack it with --tokens characters, or "
            "write your tokenizer's ids with numpy.save()",
            path);
    if (has_empty_tops(file, 8, 4, 0))
        return error_input(error,
                           "%s holds ids of 64 bits, as its zeros show; write them with "
                           "numpy.save()",
                           path);
    return has_empty_tops(file, 4, 2, 3) ? check_width(file, 4, "its zeros show", error) : 0;
}

struct token_file *token_file_open(const char *path, const struct token_format *format,
                                   struct error *error)
{
    struct token_file *file = memory_allocate(1, sizeof *file, error);

    if (!file)
        return NULL;

    file->format = format;
    file->id_bytes = format->bytes;
    file->stated = -1;
    file->line = 1;
    if (stream_open(&file->stream, path, error) < 0 || refill(file, error) < 0 ||
        refuse_lookalike(file, error) < 0 ||
        (format->unit == TOKENS_IDS && begin_ids(file, error) < 0)) {
        token_file_close(file);
        return NULL;
    }
    if (format->unit != TOKENS_IDS)
        begin_text(file);
    return file;
}

void token_file_close(struct token_file *file)
{
    if (file)
        stream_close(&file->stream);
    free(file);
}

/* Returns how many bytes the next character has, or 0 if they are none in this encoding. */
static size_t decode(const struct token_file *file, int32_t *code)
{
    const struct encoding *encoding = file->encoding;
    const uint8_t *bytes = file->bytes + file->next;
    const size_t left = file->size - file->next;

    if (encoding->unit_bytes == 1) {
        const utf8proc_ssize_t used = utf8proc_iterate(bytes, (utf8proc_ssize_t)left, code);

        return (size_t)MAX_OF(used, 0);
    }
    if (left < encoding->unit_bytes)
        return 0;

    const uint32_t first = number_at(bytes, encoding->unit_bytes, encoding->big_endian);
    const uint32_t second = left >= 4 ? number_at(bytes + 2, 2, encoding->big_endian) : 0;
    const bool is_pair =
        encoding->unit_bytes == 2 && first >> 10 == 0xd800 >> 10 && second >> 10 == 0xdc00 >> 10;

    *code = (int32_t)(is_pair ? 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff)) : first);
    return !utf8proc_codepoint_valid(*code) ? 0 : is_pair ? 4 : encoding->unit_bytes;
}

static int refuse_character(const struct token_file *file, bool is_zero, struct error *error)
{
    error_describe(error, STINT_BAD_INPUT, "%s, line %" PRId64 ": ", file->stream.path, file->line);
    if (is_zero)
        error_append(error, "it has a NUL byte, so it is binary, or UTF-16 without a byte order "
                            "mark; save it as UTF-8");
    else
        error_append(error,
                     "the byte 0x%02x is not valid %s, so the file is cut short or in another "
                     "encoding, such as Latin-1; convert it, as 'iconv -f latin1 -t utf8' does",
                     file->bytes[file->next], file->encoding->name);
    error_append(error, ", or pack it with --tokens bytes");
    return -1;
}

static int64_t take_characters(struct token_file *file, struct error *error)
{
    const size_t end = file->has_ended ? file->size : file->size - LONGEST_CHARACTER;
    int64_t count = 0;

    while (file->next < end) {
        int32_t code;
        const size_t used = decode(file, &code);

        if (used == 0 || code == 0)
            return refuse_character(file, used > 0, error);
        if (code != '\n' || !file->follows_return) {
            file->values[count++] = code == '\r' ? '\n' : (uint32_t)code;
            file->line += code == '\r' || code == '\n';
        }
        file->follows_return = code == '\r';
        file->next += used;
    }
    return count;
}

static int check_id(const struct token_file *file, int64_t place, uint64_t id, struct error *error)
{
    const char *path = file->stream.path;

    if (file->is_signed && id >> (8 * file->id_bytes - 1))
        return error_input(error,
                           "%s: token %" PRId64 " is negative, but ids begin at 0; pack the "
                           "tokenizer's ids, not labels",
                           path, place);
    if (id >= SET_MAX_CLASSES)
        return error_input(error, "%s: token %" PRId64 " is %" PRIu64 ", but an id is below %s; %s",
                           path, place, id, text_count(SET_MAX_CLASSES).text,
                           file->stated < 0
                               ? "if the ids have 16 bits, pack them with --tokens uint16"
                               : "check that these are a tokenizer's ids");
    if (id >> 8 * file->format->bytes)
        return error_input(error,
                           "%s: token %" PRId64 " is %" PRIu64 ", which 16 bits cannot hold; pack "
                           "it with --tokens uint32",
                           path, place, id);
    return 0;
}

static int64_t take_numbers(struct token_file *file, struct error *error)
{
    const size_t bytes = file->id_bytes;
    const size_t count = (file->size - file->next) / bytes;

    for (size_t i = 0; i < count; i++, file->next += bytes) {
        const uint64_t id = wide_number_at(file->bytes + file->next, bytes, file->big_endian);

        if (check_id(file, file->given + (int64_t)i, id, error) < 0)
            return -1;
        file->values[i] = (uint32_t)id;
    }
    return (int64_t)count;
}

static int check_end(const struct token_file *file, struct error *error)
{
    if (file->stated >= 0 && file->given != file->stated)
        return error_input(
            error, "%s has %s tokens, but its header says %s; copy or write it again",
            file->stream.path, text_count(file->given).text, text_count(file->stated).text);
    if (file->next < file->size)
        return error_input(error,
                           "%s ends within an id of %zu bits; check --tokens, or copy it again",
                           file->stream.path, 8 * file->id_bytes);
    return 0;
}

int64_t token_file_read(struct token_file *file, const uint32_t **values, struct error *error)
{
    *values = file->values;
    for (;;) {
        const int64_t count = file->format->unit == TOKENS_CHARACTERS ? take_characters(file, error)
                                                                      : take_numbers(file, error);

        file->given += MAX_OF(count, 0);
        if (count != 0)
            return count;
        if (file->has_ended)
            return check_end(file, error);
        if (refill(file, error) < 0)
            return -1;
    }
}
