#include "base/uri.h"

#include <string.h>

void uri_strip_credentials(char *text)
{
    while ((text = strstr(text, "://"))) {
        text += strlen("://");

        /* Passwords are typed with their slashes unescaped, so the last @ before the next URI
         * counts, even at the cost of some of a path. */
        const char *next = strstr(text, "://");
        const char *at = memrchr(text, '@', next ? (size_t)(next - text) : strlen(text));

        if (at)
            memmove(text, at + 1, strlen(at + 1) + 1);
    }
}
