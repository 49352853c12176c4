#include "data/pack/stream.h"

#include "base/sizes.h"

#include <sys/stat.h>
#include <zip.h>
#include <zlib.h>

int stream_open(struct stream *stream, const char *path, struct error *error)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return error_input(error, "%s: %m", path);
    if (!S_ISREG(status.st_mode))
        return error_input(error, "%s is not a plain file; save the data in one, and pack that",
                           path);

    *stream = (struct stream){gzopen(path, "rbe"), path};
    return stream->file ? 0 : error_input(error, "%s: %m", path);
}

static int refuse_archive(const char *path, zip_error_t *cause, struct error *error)
{
    return error_input(error,
                       "%s is a truncated, damaged or unsupported zip archive (%s); copy or "
                       "download it again",
                       path, zip_error_strerror(cause));
}

int stream_open_archive(struct stream *stream, const char *path, struct error *error)
{
    zip_error_t cause;
    int code;

    *stream = (struct stream){.path = path, .archive = zip_open(path, ZIP_RDONLY, &code)};
    if (stream->archive)
        return 0;

    zip_error_init_with_code(&cause, code);
    const int result = refuse_archive(path, &cause, error);
    zip_error_fini(&cause);
    return result;
}

int stream_enter(struct stream *stream, int64_t index, struct error *error)
{
    if (stream->member)
        zip_fclose(stream->member);
    stream->member = zip_fopen_index(stream->archive, (zip_uint64_t)index, 0);
    stream->index = index;
    stream->offset = 0;
    return stream->member ? 0 : refuse_archive(stream->path, zip_get_error(stream->archive), error);
}

void stream_close(struct stream *stream)
{
    if (stream->file)
        gzclose(stream->file);
    if (stream->member)
        zip_fclose(stream->member);
    if (stream->archive)
        zip_discard(stream->archive);
    *stream = (struct stream){.path = stream->path};
}

static int check(const struct stream *stream, struct error *error)
{
    int code;

    gzerror(stream->file, &code);
    if (code == Z_OK)
        return 0;
    if (code == Z_ERRNO)
        return error_input(error, "%s: %m", stream->path);
    return error_input(error, "%s is a %s gzip file; copy or download it again", stream->path,
                       code == Z_BUF_ERROR ? "truncated" : "damaged");
}

/* libzip compares the checksum when it is asked for more than there is. */
static int64_t read_member(struct stream *stream, char *bytes, size_t size, struct error *error)
{
    size_t done = 0;

    for (int64_t read = 1; read > 0 && done < size; done += (size_t)read) {
        read = zip_fread(stream->member, bytes + done, size - done);
        if (read < 0)
            return refuse_archive(stream->path, zip_file_get_error(stream->member), error);
    }
    stream->offset += (int64_t)done;
    return (int64_t)done;
}

/* Returns 1 if the member is that long, 0 if not, or -1. */
static int seek_member(struct stream *stream, int64_t offset, struct error *error)
{
    char passed[1 << 14];
    int64_t read = 1;

    if (offset < stream->offset && stream_enter(stream, stream->index, error) < 0)
        return -1;
    while (read > 0 && stream->offset < offset)
        read = read_member(stream, passed, MIN_OF((size_t)(offset - stream->offset), sizeof passed),
                           error);
    return (int)MIN_OF(read, 1);
}

int64_t stream_read(struct stream *stream, void *bytes, size_t size, struct error *error)
{
    if (stream->member)
        return read_member(stream, bytes, size, error);

    const size_t read = gzfread(bytes, 1, size, stream->file);

    return read < size && check(stream, error) < 0 ? -1 : (int64_t)read;
}

int stream_seek(struct stream *stream, int64_t offset, struct error *error)
{
    const int reached = stream->member ? seek_member(stream, offset, error)
                        : gzseek(stream->file, offset, SEEK_SET) == offset ? 1
                                                                           : check(stream, error);

    if (reached != 0)
        return MIN_OF(reached, 0);
    return error_input(error, "%s is shorter than its header says; copy it again", stream->path);
}
