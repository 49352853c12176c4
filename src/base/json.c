#include "base/json.h"

#include "base/file.h"

#include <stdlib.h>
#include <string.h>

json_t *json_file_read(const char *path, struct error *error)
{
    static const char mark[] = "\xef\xbb\xbf"; /* of the byte order, which some editors add */
    json_error_t cause;
    size_t size;
    char *text = file_read(path, SIZE_MAX, &size, error);

    if (!text)
        return NULL;

    const size_t skipped = strncmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
    json_t *value = json_loadb(text + skipped, size - skipped, 0, &cause);

    free(text);
    if (!value)
        error_describe(error, STINT_BAD_INPUT, "%s: %s", path, cause.text);
    return value;
}

int json_file_write(const char *path, const json_t *value, struct error *error)
{
    char *text = json_dumps(value, JSON_INDENT(2));

    if (!text)
        return error_failure(error, "cannot write %s: out of memory, or text that is not UTF-8",
                             path);

    const size_t length = strlen(text);
    text[length] = '\n';
    const int result = file_write(path, text, length + 1, error);
    free(text);
    return result;
}
