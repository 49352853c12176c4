#include "base/mark.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

bool mark_is_in(const char *path, const char *mark)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char start[16000];

    if (descriptor < 0)
        return false;

    const ssize_t size = pread(descriptor, start, sizeof start, 0);
    close(descriptor);
    return size > 0 && memmem(start, (size_t)size, mark, strlen(mark));
}
