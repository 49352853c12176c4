/* The schema: one row for each config key. Each module owns its rows, and src/jobs/ gathers them.
 */
#ifndef STINT_CONFIG_SCHEMA_H
#define STINT_CONFIG_SCHEMA_H

#include "base/memory.h"

#include <stddef.h>

enum {
    CONFIG_MAX_BYTES = 1000000, /* in one file */
    CONFIG_MAX_DEPTH = 32,      /* of nested mappings and lists */
    CONFIG_MAX_ITEMS = 1024,    /* in one list, with the lists in its items */
    CONFIG_MAX_ITEM_DEPTH = 8,  /* of lists in the items of lists */
    CONFIG_MAX_MEMBERS = 256,   /* of all mappings together */
    CONFIG_MAX_NAME = 32        /* characters in a member's name */
};

enum config_type {
    CONFIG_FLAG,
    CONFIG_INTEGER,
    CONFIG_REAL,
    CONFIG_BYTES, /* an integer that may carry a unit: 512M, 4GB, 1.5GiB */
    CONFIG_TEXT,
    CONFIG_PATH,   /* text, where a leading ~/ is the home folder */
    CONFIG_CHOICE, /* the name of a row in `choices` */
    CONFIG_INTEGERS,
    CONFIG_REALS,
    CONFIG_WORDS, /* a list of names or patterns, in ASCII without spaces, commas or quotes */
    CONFIG_ITEMS, /* a list of `kind: {key: value}`; `choices` has rows that begin with a
                     config_kind */

    /* A mapping from the user's names to members, which reads as the list of those names. Rows such
     * as "tasks.*.weight" are each member's keys, and read as "tasks.usps.weight". */
    CONFIG_NAMED
};

enum config_trait {
    CONFIG_REQUIRED = 1,
    CONFIG_AUTO = 2,       /* "auto" is also a value; it reads as not set */
    CONFIG_FREE = 4,       /* does not touch the numbers, so it may change when a run resumes */
    CONFIG_SINGLE = 8,     /* of CONFIG_ITEMS: just one, which is written without a list */
    CONFIG_INHERITED = 16, /* in a run that has begun, "auto" is the value that it began with */
    CONFIG_SEVERAL = 64,   /* of CONFIG_TEXT: it may be a list, which reads as "[a,b]" */
    CONFIG_UNNAMED =
        32 /* of CONFIG_ITEMS with one kind: each is `{key: value}`, with its first key */
};

/* A table whose rows each begin with a `const char *name`. */
struct config_choices {
    const void *rows;
    size_t row_size;
    size_t count;
    const struct config_choices
        *added; /* or NULL: rows that follow these, and may grow in number */
};

#define CONFIG_CHOICES(table)                                                                      \
    {                                                                                              \
        table, sizeof((table)[0]), COUNT_OF(table), NULL                                           \
    }

struct config_key {
    const char *name; /* dotted: "optimizer.lr" */
    enum config_type type;
    unsigned traits;
    const char *fallback; /* the default as a user would type it, or NULL for none */
    double least;         /* of a number, or of each in a list; both 0 for no bounds */
    double most;
    struct config_choices choices;
    const char *only_with;  /* "model.name=mlp" or "a.b=x|y": setting it otherwise is an error */
    const char *instead[2]; /* keys that may stand in for this one, but not beside it */
    const char *aliases;    /* what other tools call it, between spaces, for "did you mean" */
    const char *overlays;   /* of CONFIG_NAMED: sections or keys, between spaces, that a member may
                               set for itself */
    const char *help;
};

/* One kind of item in a list of them. An item is a config of its own. */
struct config_kind {
    const char *name;
    const char *aliases;
    const char *shorthand;              /* the key that `kind: value` sets, or NULL */
    const struct config_key *schema[5]; /* as below */
};

/* A schema is an array of tables that ends with NULL. A table ends with a row without a name. */
typedef const struct config_key *const config_schema[];

size_t config_choice_count(const struct config_key *key);
const char *config_choice_name(const struct config_key *key, size_t index);

#endif
