#include "base/h5_seal.h"

#include "base/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define MARK "\x89stint\r\n"

struct front {
    unsigned char superblock[H5_SUPERBLOCK_BYTES];
    struct h5_seal seal;
};

static uint64_t hash_of(const struct front *front, const void *outline)
{
    return XXH3_64bits_withSeed(outline, front->seal.outline_bytes,
                                XXH3_64bits(front, offsetof(struct front, seal.hash)));
}

void h5_seal_apply(unsigned char *front, struct h5_seal seal, const void *outline)
{
    struct front sealed = {.seal = seal};

    memcpy(sealed.superblock, front, sizeof sealed.superblock);
    memcpy(sealed.seal.mark, MARK, sizeof sealed.seal.mark);
    sealed.seal.hash = hash_of(&sealed, outline);
    memcpy(front, &sealed, sizeof sealed);
}

bool h5_seal_read(int descriptor, struct h5_seal *seal)
{
    return file_read_range(descriptor, H5_SUPERBLOCK_BYTES, seal, sizeof *seal) == 0 &&
           memcmp(seal->mark, MARK, sizeof seal->mark) == 0;
}

static enum h5_seal_state check(int descriptor, const char *format)
{
    struct front front;
    const struct h5_seal *seal = &front.seal;
    struct stat status;

    if (fstat(descriptor, &status) != 0 ||
        file_read_range(descriptor, 0, &front, sizeof front) != 0 ||
        memcmp(seal->mark, MARK, sizeof seal->mark) != 0 ||
        strncmp(seal->format, format, sizeof seal->format) != 0 ||
        seal->file_bytes != (uint64_t)status.st_size)
        return H5_SEAL_ABSENT;

    void *outline = seal->outline_bytes <= seal->file_bytes ? malloc(seal->outline_bytes) : NULL;
    const bool intact =
        outline &&
        file_read_range(descriptor, seal->outline_offset, outline, seal->outline_bytes) == 0 &&
        hash_of(&front, outline) == seal->hash;

    free(outline);
    return intact ? H5_SEAL_INTACT : H5_SEAL_BROKEN;
}

enum h5_seal_state h5_seal_check(const char *path, const char *format)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (descriptor < 0)
        return H5_SEAL_ABSENT;

    /* The front of a growing file may have been read just as it was replaced. */
    enum h5_seal_state state = check(descriptor, format);
    if (state == H5_SEAL_BROKEN)
        state = check(descriptor, format);
    close(descriptor);
    return state;
}
