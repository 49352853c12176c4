#include "data/dense/pattern.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

struct search {
    const char *pattern;
    const char *before; /* the part of a link's name before the *, */
    size_t before_length;
    const char *after; /* and after it */
    size_t after_length;
    hid_t file;
    struct name_list *matches;
    struct error *error;
};

int pattern_split(struct name_list *items, const char *text, struct error *error)
{
    static const char wrapping[] = "[] \t\"'";
    char *copy = text_format(error, "%s", text ? text : "");
    int result = copy ? 0 : -1;

    for (char *rest = copy, *item; result == 0 && (item = strsep(&rest, ","));) {
        item += strspn(item, wrapping);
        for (size_t end = strlen(item); end > 0 && strchr(wrapping, item[end - 1]); end--)
            item[end - 1] = '\0';
        if (item[0])
            result = names_add(items, item, error);
    }
    free(copy);
    return result;
}

int pattern_fill(struct path *name, const char *pattern, const char *match, struct error *error)
{
    const char *star = strchrnul(pattern, '*');

    return path_format(name, error, "%s%.*s%s%s", pattern[0] == '/' ? "" : "/",
                       (int)(star - pattern), pattern, *star ? match : "", *star ? star + 1 : "");
}

static herr_t try_link(hid_t group, const char *link, const H5L_info_t *info, void *context)
{
    const struct search *search = context;
    const size_t length = strlen(link);
    struct path match;
    struct path name;

    (void)group;
    (void)info;
    if (length <= search->before_length + search->after_length ||
        strncmp(link, search->before, search->before_length) != 0 ||
        strncmp(link + length - search->after_length, search->after, search->after_length) != 0)
        return 0;
    if (path_format(&match, search->error, "%.*s",
                    (int)(length - search->before_length - search->after_length),
                    link + search->before_length) < 0 ||
        pattern_fill(&name, search->pattern, match.text, search->error) < 0)
        return 1;
    return H5Lexists(search->file, name.text, H5P_DEFAULT) > 0 &&
           names_add(search->matches, match.text, search->error) < 0;
}

static int compare_versions(const void *first, const void *second)
{
    return strverscmp(*(char *const *)first, *(char *const *)second);
}

int pattern_match(struct name_list *matches, hid_t file, const char *pattern, struct error *error)
{
    const char *star = strchr(pattern, '*');
    struct path parent;

    if (!star)
        return names_add(matches, "", error);
    if (strchr(star + 1, '*'))
        return error_input(error, "%s has more than one *; use one, which stands for a sample",
                           pattern);

    const char *slash = memrchr(pattern, '/', (size_t)(star - pattern));
    const char *before = slash ? slash + 1 : pattern;
    struct search search = {
        pattern, before, (size_t)(star - before), star + 1, strcspn(star + 1, "/"), file,
        matches, error};

    if (path_format(&parent, error, "/%.*s", (int)(before - pattern), pattern) < 0 ||
        H5Literate_by_name(file, parent.text, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, try_link,
                           &search, H5P_DEFAULT) > 0)
        return -1;
    if (matches->count > 0)
        qsort(matches->items, matches->count, sizeof *matches->items, compare_versions);
    return 0;
}
