#include "data/pack/stream.h"

#include <sys/stat.h>
#include <zlib.h>

int stream_open(struct stream *stream, const char *path, struct error *error)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return error_input(error, "%s: %m", path);
    if (!S_ISREG(status.st_mode))
        return error_input(error, "%s is not a plain file; save the data in one, and pack that",
                           path);

    stream->path = path;
    stream->file = gzopen(path, "rbe");
    return stream->file ? 0 : error_input(error, "%s: %m", path);
}

void stream_close(struct stream *stream)
{
    if (stream->file)
        gzclose(stream->file);
    stream->file = NULL;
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

int64_t stream_read(struct stream *stream, void *bytes, size_t size, struct error *error)
{
    const size_t read = gzfread(bytes, 1, size, stream->file);

    return read < size && check(stream, error) < 0 ? -1 : (int64_t)read;
}

int stream_seek(struct stream *stream, int64_t offset, struct error *error)
{
    if (gzseek(stream->file, offset, SEEK_SET) == offset)
        return 0;
    if (check(stream, error) < 0)
        return -1;
    return error_input(error, "%s is shorter than its header says; copy it again", stream->path);
}
