/* The lists are walked backwards, so that a later choice for a group is known before the earlier
 * item that it overrides. That gives the files last first, and they are then applied in order. */
#include "config/defaults.h"

#include "base/text.h"
#include "config/deferred.h"
#include "config/reader.h"
#include "config/walk.h"

#include <glob.h>
#include <stdlib.h>

#define ADVICE "each item of defaults is 'group: name', a file's name, or _self_"

enum {
    MAX_FILES = 256
};

struct composer {
    struct config *config;
    const char *folder; /* of the main file */
    json_t *files;      /* each is [path, section, text] */
    json_t *choices;    /* for a group: [the name or null, the origin] */
    json_t *taken;      /* the groups whose item has been met */
    int file_count;
    bool has_self; /* the main file lists _self_ */
    struct error *error;
};

/* A file's place: its folder below the main file's, and the section that its keys go into. */
struct scope {
    struct config_name group;
    struct config_name section;
    int depth;
};

/* One item of a list, or an argument. */
struct item {
    struct scope scope;
    struct config_name key; /* by which its choice is overridden; "" for a plain file */
    bool has_package;       /* it names its section, so the file's header does not */
    bool is_optional;
    bool overrides;
    const char *origin;
};

static struct config_name join(const char *first, char separator, const char *second)
{
    struct config_name name;

    snprintf(name.text, sizeof name.text, "%.127s%.*s%.127s", first, first[0] && second[0],
             &separator, second);
    return name;
}

static struct config_name with_dots(struct config_name name)
{
    for (char *slash = name.text; (slash = strchr(slash, '/'));)
        *slash = '.';
    return name;
}

static struct config_name section_of(const char *package, const char *parent)
{
    if (config_is_within(package, "_global_"))
        return join("", '.', package + strcspn(package, ".") + (strchr(package, '.') != NULL));
    return join(parent, '.', strcmp(package, "_here_") == 0 ? "" : package);
}

/* From "[override] [optional] [/]group[@package]". For a plain file, `text` has its folder. */
static struct item parse_item(const struct scope *parent, const char *text, const char *origin)
{
    struct item item = {.scope.depth = parent->depth + 1, .origin = origin};
    struct config_name group;

    for (const char *space; (space = strchr(text, ' ')) && (text_starts_with(text, "override ") ||
                                                            text_starts_with(text, "optional "));
         text = space + strspn(space, " "))
        *(text[1] == 'v' ? &item.overrides : &item.is_optional) = true;

    const char *package = strchr(text, '@');
    const bool is_absolute = text[0] == '/';

    snprintf(group.text, sizeof group.text, "%.*s", (int)strcspn(text + is_absolute, "@"),
             text + is_absolute);
    item.scope.group = join(is_absolute ? "" : parent->group.text, '/', group.text);
    item.has_package = package != NULL;
    item.scope.section = section_of(package                              ? package + 1
                                    : text_starts_with(group.text, "..") ? ""
                                                                         : with_dots(group).text,
                                    parent->section.text);

    item.key = with_dots(item.scope.group);
    if (strcmp(item.key.text, item.scope.section.text) != 0)
        item.key = join(item.key.text, '@',
                        item.scope.section.text[0] ? item.scope.section.text : "_global_");
    return item;
}

/* As in "# @package _global_", among the comments and the --- that a file begins with. */
static void read_header(struct scope *scope, const char *text)
{
    struct config_name package;

    for (text += strspn(text, "\xef\xbb\xbf \t\r\n-"); *text == '#';
         text += strspn(text, " \t\r\n-")) {
        text += strspn(text, "# \t");
        if (sscanf(text, "@package%*[ \t]%200[^ \t\r\n]", package.text) == 1 &&
            strcmp(package.text, "_group_") != 0)
            scope->section = section_of(package.text, "");
        text += strcspn(text, "\r\n");
    }
}

static int refuse_file(const struct composer *composer, const struct item *item, const char *path,
                       const char *name)
{
    const struct config *config = composer->config;
    const char *section = item->scope.section.text;
    const struct config_entry *entry = config_find(config, section);
    struct error *error = composer->error;
    struct path pattern;
    glob_t files = {0};

    if (item->key.text[0] && section[0] && !config_is_section(config, section) &&
        !deferred_is_variable(config, section) && !file_is_folder(path_folder(path).text))
        return config_refuse_unknown(config, section, item->origin, error);
    if (path_format(&pattern, error, "%s/*.yaml", path_folder(path).text) < 0)
        return -1;

    if (strcmp(name, DEFERRED_MISSING) == 0)
        error_describe(error, STINT_BAD_INPUT, "%s: the config needs %s=NAME", item->origin,
                       item->key.text);
    else
        error_describe(error, STINT_BAD_INPUT, "%s: there is no %s", item->origin, path);

    const bool has_files = glob(pattern.text, 0, NULL, &files) == 0;
    for (size_t i = 0; has_files && i < files.gl_pathc; i++) {
        const char *file = path_name(files.gl_pathv[i]);

        error_append(error, "%s %.*s", i == 0 ? "; choose from" : ",",
                     (int)(strlen(file) - strlen(".yaml")), file);
    }
    if (item->key.text[0] && config_is_section(config, section) &&
        strcmp(name, DEFERRED_MISSING) != 0)
        error_append(error, "%s set one key, as in %s.%s=%s", has_files ? ", or" : ";", section,
                     entry ? "NAME.KEY" : reader_main_key(config, section), name);
    globfree(&files);
    return -1;
}

static int add_file(struct composer *composer, const char *path, struct scope scope,
                    bool has_package);

static int add_named(struct composer *composer, const struct item *item, const char *name)
{
    const bool has_ending = text_ends_with(name, ".yaml") || text_ends_with(name, ".yml");
    struct path path;

    if (strstr(name, "${"))
        return error_input(composer->error,
                           "%s: defaults cannot hold ${...}; name the file, and choose another on "
                           "the command line",
                           item->origin);
    if (path_format(&path, composer->error, "%s/%s%s%s%s", composer->folder, item->scope.group.text,
                    item->scope.group.text[0] ? "/" : "", name, has_ending ? "" : ".yaml") < 0)
        return -1;
    if (!file_exists(path.text))
        return item->is_optional ? 0 : refuse_file(composer, item, path.text, name);
    if (item->scope.depth > CONFIG_MAX_DEPTH || ++composer->file_count > MAX_FILES)
        return error_input(
            composer->error,
            "%s: the defaults lead back to %s, or past the limits of %d levels and %d files",
            item->origin, path.text, CONFIG_MAX_DEPTH, MAX_FILES);
    return add_file(composer, path.text, item->scope, item->has_package);
}

/* `names` is one name, a list of them, or null. Of two items for a group, the later counts. */
static int add_group(struct composer *composer, struct item item, const json_t *names)
{
    const json_t *choice = json_object_get(composer->choices, item.key.text);
    int result = 0;

    if (json_object_get(composer->taken, item.key.text))
        return 0;
    json_object_set_new_nocheck(composer->taken, item.key.text, json_null());
    if (choice) {
        names = json_array_get(choice, 0);
        item.origin = json_string_value(json_array_get(choice, 1));
    }

    if (json_is_string(names))
        return add_named(composer, &item, json_string_value(names));
    if (json_is_object(names))
        return error_input(composer->error, "%s: " ADVICE, item.origin);
    for (size_t i = json_array_size(names); result == 0 && i-- > 0;) {
        const char *name = json_string_value(json_array_get(names, i));

        result = name ? add_named(composer, &item, name)
                      : error_input(composer->error, "%s: " ADVICE, item.origin);
    }
    return result;
}

/* "[/][folder/]name[@package]" */
static int add_plain(struct composer *composer, const struct scope *parent, const char *text,
                     const char *origin)
{
    const char *package = text + strcspn(text, "@");
    const char *slash = memrchr(text, '/', (size_t)(package - text));
    const char *start = slash ? slash + 1 : text;
    struct config_name folder;
    struct config_name name;

    snprintf(folder.text, sizeof folder.text, "%.*s%s", slash ? (int)MAX_OF(slash - text, 1) : 0,
             text, package);
    snprintf(name.text, sizeof name.text, "%.*s", (int)(package - start), start);

    struct item item = parse_item(parent, folder.text, origin);
    item.key.text[0] = '\0';
    return add_named(composer, &item, name.text);
}

/* The first choice to be made for a group stands. */
static void choose(struct composer *composer, const char *key, json_t *names, const char *origin)
{
    if (!json_object_get(composer->choices, key))
        json_object_set_new_nocheck(composer->choices, key,
                                    json_pack("[Oo]", names, json_string_nocheck(origin)));
}

static int add_item(struct composer *composer, struct reader *reader, const struct scope *scope,
                    const yaml_node_t *node, bool of_overrides)
{
    const struct path origin = origin_of(reader, node);
    const yaml_node_pair_t *pair = only_pair(node);
    const char *text = scalar_of(pair ? node_at(reader, pair->key) : node);

    if (!text || !text[0])
        return error_input(composer->error, "%s: " ADVICE, origin.text);
    if (!pair)
        return of_overrides ? 0 : add_plain(composer, scope, text, origin.text);

    const struct item item = parse_item(scope, text, origin.text);
    if (item.overrides != of_overrides)
        return 0;

    json_t *names = deferred_from_yaml(&reader->document, node_at(reader, pair->value), origin.text,
                                       composer->error);
    int result = names ? 0 : -1;

    if (names && of_overrides)
        choose(composer, item.key.text, names, origin.text);
    else if (names)
        result = add_group(composer, item, names);
    json_decref(names);
    return result;
}

/* NULL if the file has none. */
static const yaml_node_t *find_list(struct reader *reader)
{
    const yaml_node_t *root = yaml_document_get_root_node(&reader->document);

    for (const yaml_node_pair_t *pair =
             root && root->type == YAML_MAPPING_NODE ? root->data.mapping.pairs.start : NULL;
         pair && pair < root->data.mapping.pairs.top; pair++) {
        if (scalar_is(node_at(reader, pair->key), "defaults"))
            return node_at(reader, pair->value);
    }
    return NULL;
}

/* `own` is the file's record. Its keys come last, unless _self_ says otherwise. */
static int add_list(struct composer *composer, struct reader *reader, const struct scope *scope,
                    json_t *own)
{
    const yaml_node_t *list = find_list(reader);
    const yaml_node_item_t *self = NULL;
    int result = 0;

    if (!list)
        return json_array_append(composer->files, own);
    if (list->type != YAML_SEQUENCE_NODE)
        return error_input(composer->error, "%s: defaults is a list; " ADVICE,
                           origin_of(reader, list).text);

    const yaml_node_item_t *first = list->data.sequence.items.start;
    const yaml_node_item_t *end = list->data.sequence.items.top;

    for (const yaml_node_item_t *item = end; result == 0 && item > first; item--) {
        const yaml_node_t *node = node_at(reader, item[-1]);

        if (scalar_is(node, "_self_") && self)
            return error_input(composer->error, "%s: defaults has _self_ twice; remove one",
                               origin_of(reader, node).text);
        self = scalar_is(node, "_self_") ? item : self;
        result = add_item(composer, reader, scope, node, true);
    }

    if (!self)
        json_array_append(composer->files, own);
    for (const yaml_node_item_t *item = end; result == 0 && item > first; item--)
        result = item == self ? json_array_append(composer->files, own)
                              : add_item(composer, reader, scope, node_at(reader, item[-1]), false);
    return result;
}

/* A file is read once, as it may be a pipe. Returns its text, and fills in the reader. */
static char *open_file(struct reader *reader, const char *path, size_t *size, struct error *error)
{
    char *text = file_read(path, CONFIG_MAX_BYTES, size, error);

    *reader = (struct reader){.source = path, .is_file = true};
    if (!text)
        error_prepend(error, "cannot read the config ");
    if (text && config_document_parse(&reader->document, path, text, *size, error) == 0)
        return text;
    free(text);
    return NULL;
}

static json_t *record_of(const char *path, const struct scope *scope, const char *text, size_t size)
{
    return json_pack("[ooo]", json_string_nocheck(path), json_string_nocheck(scope->section.text),
                     json_stringn_nocheck(text, size));
}

static int add_file(struct composer *composer, const char *path, struct scope scope,
                    bool has_package)
{
    struct reader reader;
    size_t size;
    char *text = open_file(&reader, path, &size, composer->error);

    if (!text)
        return -1;
    if (!has_package)
        read_header(&scope, text);

    json_t *own = record_of(path, &scope, text, size);
    const int result = add_list(composer, &reader, &scope, own);

    json_decref(own);
    yaml_document_delete(&reader.document);
    free(text);
    return result;
}

static struct composer begin(struct config *config, const char *folder, struct error *error)
{
    return (struct composer){config,        folder,        json_array(),
                             json_object(), json_object(), .error = error};
}

/* Applies the files, unless `result` is -1. */
static int end(struct composer *composer, int result)
{
    const char *key;
    json_t *choice;

    json_object_foreach(composer->choices, key, choice)
    {
        if (result == 0 && !json_object_get(composer->taken, key))
            result = error_input(composer->error,
                                 "%s: no defaults list has the group %s to override; %s",
                                 json_string_value(json_array_get(choice, 1)), key,
                                 "check its name, or add the group: with a + before an argument, "
                                 "or without 'override' in a file");
    }

    for (size_t i = json_array_size(composer->files); result == 0 && i-- > 0;) {
        const json_t *file = json_array_get(composer->files, i);
        const json_t *text = json_array_get(file, 2);

        result =
            config_read_file(composer->config, json_string_value(json_array_get(file, 1)),
                             json_string_value(json_array_get(file, 0)), json_string_value(text),
                             json_string_length(text), composer->error);
    }
    json_decref(composer->taken);
    json_decref(composer->choices);
    json_decref(composer->files);
    return result;
}

static bool lists_self(struct reader *reader)
{
    const yaml_node_t *list = find_list(reader);

    for (const yaml_node_item_t *item =
             list && list->type == YAML_SEQUENCE_NODE ? list->data.sequence.items.start : NULL;
         item && item < list->data.sequence.items.top; item++) {
        if (scalar_is(node_at(reader, *item), "_self_"))
            return true;
    }
    return false;
}

static struct item item_of(const struct group_choice *choice)
{
    return parse_item(&(struct scope){0}, choice->group, choice->origin);
}

/* Without _self_, an argument replaces a whole section, with the main file's own keys in it. */
static bool replaces_section(const struct composer *composer, const struct group_choice *choice)
{
    return config_is_section(composer->config, choice->group) &&
           (!composer->has_self ||
            (!choice->adds && !json_object_get(composer->taken, item_of(choice).key.text)));
}

/* The arguments that add a group stand at the end of the main file's list. */
static int add_arguments(struct composer *composer, const struct group_choice *choices,
                         size_t count)
{
    int result = 0;

    for (size_t i = count; i-- > 0;) {
        json_t *name = choices[i].name ? json_string_nocheck(choices[i].name) : json_null();

        choose(composer, item_of(&choices[i]).key.text, name, choices[i].origin);
        json_decref(name);
    }
    for (size_t i = count; result == 0 && i-- > 0;) {
        if (choices[i].adds && !replaces_section(composer, &choices[i]))
            result = add_group(composer, item_of(&choices[i]), json_null());
    }
    return result;
}

int config_read_composed(struct config *config, const char *path, struct group_choice *choices,
                         size_t choice_count, struct error *error)
{
    const struct path folder = path_folder(path);
    const struct scope top = {0};
    struct reader reader;
    size_t size;
    char *text = open_file(&reader, path, &size, error);

    if (!text)
        return -1;

    struct composer composer = begin(config, folder.text, error);
    json_t *own = record_of(path, &top, text, size);

    composer.has_self = lists_self(&reader);
    const int result = add_arguments(&composer, choices, choice_count) < 0
                           ? -1
                           : add_list(&composer, &reader, &top, own);

    for (size_t i = 0; i < choice_count; i++) {
        choices[i].is_applied = !replaces_section(&composer, &choices[i]);
        if (!choices[i].is_applied)
            json_object_del(composer.choices, item_of(&choices[i]).key.text);
    }
    json_decref(own);
    yaml_document_delete(&reader.document);
    free(text);
    return end(&composer, result);
}

int config_read_group(struct config *config, const char *folder, const char *group,
                      const char *name, const char *origin, struct error *error)
{
    struct composer composer = begin(config, folder, error);
    struct item item = parse_item(&(struct scope){0}, config_base_name(config, group), origin);

    /* A task's own section has the files of the run's. */
    item.has_package = config_base_name(config, group) != group;
    item.scope.section = join(group, '.', "");
    return end(&composer,
               add_named(&composer, &item, name) < 0 ? -1 : config_reset(config, group, error));
}
