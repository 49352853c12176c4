/* A schema: all that other sets take from the training set. A checkpoint keeps it as text, so that
 * a trained model needs no training data. */
#ifndef STINT_DATA_SCHEMA_H
#define STINT_DATA_SCHEMA_H

#include "data/read/layout.h"
#include "data/scale.h"
#include "data/table/column_types.h"

/* A raw input, or real targets, as `places` times `channels` numbers. */
struct side_shape {
    size_t channels;
    size_t places;
    enum number_type type;
};

static inline struct side_shape side_shape(const struct sample_shape *shape, enum data_side side)
{
    if (side == DATA_TARGETS)
        return (struct side_shape){(size_t)shape->outputs,
                                   (size_t)field_places(&shape->fields[FIELD_TARGET]), NUMBER_F32};
    return (struct side_shape){(size_t)sample_channels(shape),
                               (size_t)field_places(&shape->fields[FIELD_INPUT]),
                               sample_element(shape) == ELEMENT_U8 ? NUMBER_U8 : NUMBER_F32};
}

struct set_schema {
    struct set_facts facts;     /* its stored shape, and whether it is encoded */
    bool is_matlab;             /* so a flat row runs down the columns */
    struct row_shape row_shape; /* of the inputs as stored; others stored alike follow `options` */
    struct set_options options;
    int first_label;            /* how class 0 is stored */
    bool has_own_labels;        /* known to be stored otherwise than as the classes' numbers */
    char *class_names;          /* a JSON array, or NULL */
    char *column_names;         /* the same */
    struct column_types *rules; /* of a table, or NULL; `column_names` are then its features' */
    char *target_column;        /* that a table's classes came from, or NULL */
    char *characters;           /* that token ids stand for, in UTF-8; or NULL */
    int trained_context;        /* of tokens, if the schema was read */
    const char *first_file;     /* or NULL; the path of its set, if the schema was read */
    struct scale scales[DATA_SIDES]; /* known on rank 0, and on all if the schema was read */
};

/* Copies the names, each of which may be NULL. */
int set_schema_name(struct set_schema *schema, const char *class_names, const char *column_names,
                    struct error *error);

void set_schema_release(struct set_schema *schema);

/* Adds the names of the columns that the targets came from, as far as they are known. */
int set_schema_target_columns(const struct set_schema *schema, struct name_list *names,
                              struct error *error);

/* JSON, which the caller frees. It leaves out the options, which the config has. */
char *set_schema_write(const struct set_schema *schema, struct error *error);

/* Fills an empty schema, but for its options. */
int set_schema_read(struct set_schema *schema, const char *text, struct error *error);

/* A set may lack the schema's last classes, but must number the others alike. */
int set_schema_check_classes(const struct set_schema *schema, const char *class_names,
                             const char *origin, struct error *error);

/* Refuses classes that are named otherwise than in an earlier set_schema_write(). */
int set_schema_check_renaming(const struct set_schema *schema, const char *earlier,
                              struct error *error);

/* Refuses samples of another shape. `origin` and `section` say where they come from. */
int set_schema_check_inputs(const struct set_schema *schema, const struct set_facts *facts,
                            const char *origin, const char *section, struct error *error);

#endif
