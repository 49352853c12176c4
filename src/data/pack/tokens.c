#include "data/pack/tokens.h"

#include "base/h5_text.h"
#include "base/log.h"
#include "base/text.h"
#include "data/pack/checksum.h"
#include "data/pack/token_file.h"
#include "data/pack/tree.h"
#include "data/read/scan.h"
#include "data/tokens/scan.h"
#include "data/tokens/unit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <utf8proc.h>

enum {
    CODE_POINTS = 0x110000,
    FIRST_ACCENT = 0x300,
    LAST_ACCENT = 0x36f,
    FIRST_VERSION = 3 /* of shards that may hold tokens */
};

struct packing {
    const struct pack_request *request;
    const struct token_format *format;
    struct name_list files;
    struct token_summary *summary;
    int64_t expected; /* tokens, roughly */
    int64_t packed;

    /* Of characters. */
    uint32_t *ids; /* for each code point, its id plus 1, or 0 */
    struct name_list characters;
    int64_t line;

    /* The shard at hand. */
    struct writer *writer;
    size_t id_bytes;
    struct shard_buffer stored;
    uint32_t largest;
};

typedef int piece_taker(struct packing *packing, const char *path, const uint32_t *values,
                        int64_t count, struct error *error);

/* Beside its ids, nanoGPT keeps its script and a pickle. */
static int list_folder(struct packing *packing, const char *folder, struct error *error)
{
    const size_t first = packing->files.count;
    struct name_list names = {0};
    struct path path;
    int result = tree_walk(folder, "", &names, error);

    for (size_t i = 0; i < names.count && result == 0; i++) {
        const char *name = names.items[i];

        if (packing->format->unit != TOKENS_IDS || strstr(path_name(name), ".bin") ||
            strstr(path_name(name), ".npy"))
            result = path_format(&path, error, "%s/%s", folder, name) < 0
                         ? -1
                         : names_add(&packing->files, path.text, error);
    }
    names_clear(&names);
    if (result < 0)
        return -1;

    const struct listing own = {packing->files.items + first, packing->files.count - first};
    if (own.count == 0)
        return error_input(error, "%s holds no %sfiles; name the files to pack", folder,
                           packing->format->unit == TOKENS_IDS ? ".bin or .npy " : "");
    if (scan_check_roles(&own, &(struct set_options){.path = folder, .key = ""}, error) == 0)
        return 0;

    *strrchr(error->message, ';') = '\0';
    error_append(error, "; name the files of one set, or each file to join them");
    return -1;
}

static int list_files(struct packing *packing, const struct token_sources *sources,
                      struct error *error)
{
    struct stat status;

    for (int i = 0; i < sources->count; i++) {
        const char *path = sources->paths[i];

        if ((file_is_folder(path) ? list_folder(packing, path, error)
                                  : names_add(&packing->files, path, error)) < 0)
            return -1;
    }
    for (size_t i = 0; i < packing->files.count; i++) {
        if (stat(packing->files.items[i], &status) != 0)
            return error_input(error, "%s: %m", packing->files.items[i]);
        packing->expected += status.st_size / (int64_t)packing->format->bytes;
    }
    return 0;
}

static int read_files(struct packing *packing, piece_taker *take, struct error *error)
{
    int64_t count = 0;

    for (size_t i = 0; i < packing->files.count && count == 0; i++) {
        const char *path = packing->files.items[i];
        struct token_file *file = token_file_open(path, packing->format, error);
        const uint32_t *values;

        packing->line = 1;
        count = file ? 1 : -1;
        while (count > 0 && (count = token_file_read(file, &values, error)) > 0)
            count = take(packing, path, values, count, error) < 0 ? -1 : count;
        token_file_close(file);
    }
    return (int)count;
}

static struct phrase spell(uint32_t code)
{
    struct phrase phrase = {""};

    utf8proc_encode_char((int32_t)code, (uint8_t *)phrase.text);
    return phrase;
}

static int add_character(struct packing *packing, uint32_t code, struct error *error)
{
    packing->ids[code] = (uint32_t)packing->characters.count + 1;
    return names_add(&packing->characters, spell(code).text, error);
}

static int note_characters(struct packing *packing, const char *path, const uint32_t *values,
                           int64_t count, struct error *error)
{
    (void)path;
    (void)error;
    for (int64_t i = 0; i < count; i++)
        packing->ids[values[i]] = 1;
    packing->expected += count;
    return 0;
}

static void warn_of_loose_accents(const struct packing *packing)
{
    for (uint32_t code = FIRST_ACCENT; code <= LAST_ACCENT; code++) {
        if (packing->ids[code]) {
            log_warning("the text has accents apart from their letters (U+%04" PRIX32 "), which "
                        "become tokens of their own; if that is not meant, save it in Unicode's "
                        "composed form, NFC",
                        code);
            return;
        }
    }
}

/* They are numbered in the order of their code points. */
static int find_characters(struct packing *packing, struct error *error)
{
    packing->expected = 0;
    if (read_files(packing, note_characters, error) < 0)
        return -1;

    warn_of_loose_accents(packing);
    for (uint32_t code = 0; code < CODE_POINTS; code++) {
        if (packing->ids[code] && add_character(packing, code, error) < 0)
            return -1;
    }
    if (packing->characters.count <= SET_MAX_CLASSES)
        return 0;
    return error_input(error,
                       "the text has over %s different characters; pack it with --tokens bytes",
                       text_count(SET_MAX_CLASSES).text);
}

static int adopt_characters(struct packing *packing, const char *origin, struct error *error)
{
    struct path first;

    if (writer_shard_path(&first, origin, 0, error) < 0)
        return -1;

    h5_lock();
    const hid_t file = h5_open_format(first.text, SHARD_FORMAT, SHARD_VERSION, error);
    char *all = file >= 0 ? tokens_read_characters(file, error) : NULL;
    h5_close(file);
    h5_unlock();

    int result = all ? 0
                     : error_input(error,
                                   "%s was not packed with --tokens characters; --classes-from "
                                   "names the folder that the training text was packed into",
                                   origin);
    for (const char *next = all; result == 0 && *next;) {
        int32_t code;
        const utf8proc_ssize_t used = utf8proc_iterate((const uint8_t *)next, -1, &code);

        result = used > 0 ? add_character(packing, (uint32_t)code, error)
                          : error_input(error, "%s is damaged; pack it again", first.text);
        next += MAX_OF(used, 0);
    }
    free(all);
    return result;
}

static int settle_vocabulary(struct packing *packing, struct error *error)
{
    const char *origin = packing->request->classes_from;

    packing->id_bytes = packing->format->bytes;
    packing->summary->vocabulary = packing->format->unit == TOKENS_BYTES ? UINT8_MAX + 1 : 0;
    if (packing->format->unit != TOKENS_CHARACTERS)
        return origin ? error_input(error,
                                    "--classes-from has no effect with --tokens %s; leave it out",
                                    packing->format->name)
                      : 0;

    if (!(packing->ids = memory_allocate(CODE_POINTS, sizeof *packing->ids, error)) ||
        (origin ? adopt_characters(packing, origin, error) : find_characters(packing, error)) < 0)
        return -1;

    const size_t count = packing->characters.count;
    packing->summary->vocabulary = (int)count;
    packing->id_bytes = count <= UINT8_MAX + 1 ? 1 : count <= UINT16_MAX + 1 ? 2 : 4;
    return 0;
}

static int fill_shard(const struct packing *packing, hid_t file, struct error *error)
{
    const struct name_list *characters = &packing->characters;
    const hsize_t count = packing->stored.size / packing->id_bytes;
    const hid_t type = packing->id_bytes == 1   ? H5T_STD_U8LE
                       : packing->id_bytes == 2 ? H5T_STD_U16LE
                                                : H5T_STD_U32LE;
    const enum token_unit unit = packing->format->unit;

    if (writer_number_shard(packing->writer, file, error) < 0 ||
        h5_set_text(file, "target", target_kind_names[TARGET_CLASS], error) < 0 ||
        h5_set_text(file, TOKENS_ATTRIBUTE, token_unit_names[unit], error) < 0 ||
        h5_set_integer(file, "classes",
                       unit == TOKENS_IDS ? (int)packing->largest + 1
                                          : packing->summary->vocabulary,
                       error) < 0 ||
        h5_write(file, TOKENS_DATASET, type, 1, &count, packing->stored.bytes, error) < 0 ||
        checksum_attach(file, TOKENS_DATASET, error) < 0)
        return -1;
    if (unit != TOKENS_CHARACTERS)
        return 0;
    if (h5_write_texts(file, TOKENS_CHARACTERS_DATASET, (const char *const *)characters->items,
                       characters->count, error) < 0)
        return -1;
    return checksum_attach(file, TOKENS_CHARACTERS_DATASET, error);
}

static int close_shard(struct packing *packing, struct error *error)
{
    size_t size = 0;

    h5_lock();
    const hid_t file = h5_create(SHARD_FORMAT, FIRST_VERSION, error);
    void *image =
        file >= 0 && fill_shard(packing, file, error) == 0 ? h5_image(file, &size, error) : NULL;
    h5_close(file);
    h5_unlock();

    const int result = image ? writer_add_shard(packing->writer, image, size, error) : -1;
    free(image);
    packing->summary->vocabulary = MAX_OF(packing->summary->vocabulary, (int)packing->largest + 1);
    packing->stored.size = 0;
    packing->largest = 0;
    return result;
}

static int refuse_character(const struct packing *packing, const char *path, uint32_t code,
                            struct error *error)
{
    const char *origin = packing->request->classes_from;

    if (!origin)
        return error_input(error, "%s changed while it was packed; pack it again", path);
    return error_input(error,
                       "%s, line %" PRId64 ": '%s' (U+%04" PRIX32 ") is not among the characters "
                       "of %s; take it out, or pack both texts with --tokens bytes",
                       path, packing->line, code < ' ' ? "?" : spell(code).text, code, origin);
}

static int store_piece(struct packing *packing, const char *path, const uint32_t *values,
                       int64_t count, struct error *error)
{
    const struct pack_request *request = packing->request;
    struct shard_buffer *stored = &packing->stored;

    if (memory_reserve(&stored->bytes, &stored->capacity,
                       MIN_OF(stored->size + (size_t)count * packing->id_bytes,
                              MAX_OF(request->shard_bytes, packing->id_bytes)),
                       1, error) < 0)
        return -1;

    for (int64_t i = 0; i < count; i++) {
        if (packing->ids && !packing->ids[values[i]])
            return refuse_character(packing, path, values[i], error);
        if (stored->size > 0 && stored->size + packing->id_bytes > request->shard_bytes &&
            close_shard(packing, error) < 0)
            return -1;

        const uint32_t id = packing->ids ? packing->ids[values[i]] - 1 : values[i];
        for (size_t byte = 0; byte < packing->id_bytes; byte++)
            stored->bytes[stored->size++] = (uint8_t)(id >> 8 * byte);
        packing->largest = MAX_OF(packing->largest, id);
        packing->line += values[i] == '\n';
    }

    packing->packed += count;
    if (request->progress.report)
        request->progress.report(request->progress.context, packing->packed,
                                 MAX_OF(packing->expected, packing->packed));
    return 0;
}

static int pack_files(struct packing *packing, const struct token_sources *sources,
                      struct error *error)
{
    const struct pack_request *request = packing->request;
    struct token_summary *summary = packing->summary;

    if (list_files(packing, sources, error) < 0 ||
        !(packing->writer = writer_create(request->folder, 0, NULL, NULL, error)) ||
        settle_vocabulary(packing, error) < 0 || read_files(packing, store_piece, error) < 0)
        return -1;
    if (packing->packed == 0)
        return error_input(error, "%s is empty; name a file with text or ids", sources->paths[0]);
    if (close_shard(packing, error) < 0 ||
        writer_finish(packing->writer, &summary->written, error) < 0)
        return -1;

    summary->written.samples = packing->packed;
    summary->unit = packing->format->unit;
    return 0;
}

int pack_tokens(const struct pack_request *request, const struct token_sources *sources,
                struct token_summary *summary, struct error *error)
{
    struct packing packing = {request, token_format_named(sources->format, error),
                              .summary = summary};
    const int result = packing.format ? pack_files(&packing, sources, error) : -1;

    writer_destroy(packing.writer);
    free(packing.stored.bytes);
    free(packing.ids);
    names_clear(&packing.characters);
    names_clear(&packing.files);
    return result;
}

static bool is_named(const char *path, const char *ending)
{
    const char *found = strstr(path_name(path), ending);

    return found && (!found[strlen(ending)] || strcmp(found + strlen(ending), ".gz") == 0);
}

void pack_suggest_tokens(const char *source, struct error *error)
{
    struct name_list files = {0};
    struct name_list folders = {0};
    struct error ignored;
    bool has_text = is_named(source, ".txt");
    bool has_ids = is_named(source, ".bin");

    if (file_is_folder(source))
        tree_list(source, &files, &folders, &ignored);
    for (size_t i = 0; folders.count == 0 && i < files.count; i++) {
        has_text |= is_named(files.items[i], ".txt");
        has_ids |= is_named(files.items[i], ".bin");
    }
    if (has_ids)
        error_append(error, ". If it is a language model's ids, add --tokens uint16 or uint32");
    else if (has_text)
        error_append(error,
                     ". If it is text for a language model, add --tokens characters or bytes");
    names_clear(&files);
    names_clear(&folders);
}
