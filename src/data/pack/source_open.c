#include "data/pack/source_open.h"

#include "base/memory.h"
#include "data/pack/parquet.h"
#include "data/pack/stream.h"

#include <string.h>

/* In the order in which they are tried: a table has no signature. */
static const struct source_type *const file_types[] = {&idx_source, &npy_source, &npz_source,
                                                       &frame_source, &table_source};

#define SIGNATURE(offset, bytes) offset, sizeof(bytes) - 1, bytes
#define UNPACK_IT "; unpack it first"
#define SAVE_ARRAYS "; load it in Python, and write each array with numpy.save()"

/* What people try to pack by mistake. */
static const struct {
    size_t offset;
    size_t size;
    const char *bytes;
    const char *explanation;
} strangers[] = {
    {SIGNATURE(0, "MATLAB 7.3"), "a MATLAB 7.3 file, which needs no packing: give it as "
                                 "data.train.path"},
    {SIGNATURE(0, "MATLAB 5"), "an old MATLAB file; save it with -v7.3, and it needs no packing"},
    {SIGNATURE(0, "version https://git-lfs"),
     "a Git LFS pointer, not the data; fetch it with 'git lfs pull'"},
    {SIGNATURE(30, "[Content_Types].xml"), "an Excel workbook; save the sheet as CSV"},
    {SIGNATURE(0, "\xd0\xcf\x11\xe0"), "an Excel workbook; save the sheet as CSV"},
    {SIGNATURE(0, "PK\x03\x04"), "a zip archive, but no .npz; unzip it, or save a sheet as CSV"},
    {SIGNATURE(0, "\x80\x02"), "a Python pickle" SAVE_ARRAYS},
    {SIGNATURE(0, "\x80\x03"), "a Python pickle" SAVE_ARRAYS},
    {SIGNATURE(0, "\x80\x04"), "a Python pickle" SAVE_ARRAYS},
    {SIGNATURE(0, "\x80\x05"), "a Python pickle" SAVE_ARRAYS},
    {SIGNATURE(257, "ustar\0"), "a tar archive" UNPACK_IT},
    {SIGNATURE(257, "ustar  \0"), "a tar archive" UNPACK_IT},
    {SIGNATURE(4, "1AY&SY"), "compressed with bzip2" UNPACK_IT},
    {SIGNATURE(0, "\xfd\x37zXZ"), "compressed with xz" UNPACK_IT},
    {SIGNATURE(0, "\x28\xb5\x2f\xfd"), "compressed with zstd" UNPACK_IT},
    {SIGNATURE(0, "\xff\xd8\xff"), "one picture; pack a folder with a folder for each class"},
    {SIGNATURE(0, "\x89PNG"), "one picture; pack a folder with a folder for each class"},
    {SIGNATURE(0, "\xff\xfe"), "text in UTF-16; save it as UTF-8"},
    {SIGNATURE(0, "\xfe\xff"), "text in UTF-16; save it as UTF-8"},
    {SIGNATURE(0, "<!DOCTYPE html"), "a web page, not the data; download the raw file"},
};

static const char *explain_stranger(const char *start, size_t size)
{
    if (size == 0)
        return "empty";

    for (size_t i = 0; i < COUNT_OF(strangers); i++) {
        if (size >= strangers[i].offset + strangers[i].size &&
            memcmp(start + strangers[i].offset, strangers[i].bytes, strangers[i].size) == 0)
            return strangers[i].explanation;
    }
    return NULL;
}

const struct source_type *source_recognise(const char *path, struct error *error)
{
    char start[512] = "";
    struct stream stream;

    if (file_is_folder(path))
        return &folder_source;
    if (stream_open(&stream, path, error) < 0)
        return NULL;

    const int64_t size = stream_read(&stream, start, sizeof start - 1, error);
    stream_close(&stream);
    if (size < 0)
        return NULL;

    if (parquet_recognise(path)) {
        parquet_refuse(path, error);
        return NULL;
    }

    /* An array's values may spell any signature. */
    const char *explanation = explain_stranger(start, (size_t)size);
    for (size_t i = 0; i < COUNT_OF(file_types); i++) {
        const bool has_signature = file_types[i] != &table_source;

        if ((has_signature || !explanation) && file_types[i]->recognise(start, (size_t)size))
            return file_types[i];
    }

    error_describe(error, STINT_BAD_INPUT, "%s is %s", path,
                   explanation
                       ? explanation
                       : "not an IDX, NumPy, CSV or TSV file, nor a folder of images: it has "
                         "NUL bytes, which text must not");
    return NULL;
}

struct source *source_open(const char *path, enum source_parts parts,
                           const struct source_options *options, struct error *error)
{
    const struct source_type *type = source_recognise(path, error);
    struct source *source = type ? memory_allocate(1, sizeof *source, error) : NULL;

    if (!source)
        return NULL;

    source->type = type;
    source->options = options;
    source->parts = parts;
    if (path_format(&source->path, error, "%s", path) < 0 || type->open(source, error) < 0) {
        source_close(source);
        return NULL;
    }
    return source;
}
