/* Users' files as a sequence of samples, in the files' order and in bounded memory: IDX and NumPy
 * files, tables as text or in HDF5, and folders of images. */
#ifndef STINT_DATA_PACK_SOURCE_H
#define STINT_DATA_PACK_SOURCE_H

#include "base/file.h"
#include "data/pack/cell.h"
#include "data/table/column_types.h"

enum {
    SOURCE_MAX_VALUES = 1 << 25 /* in one sample of an array */
};

/* What the caller wants of each sample. */
enum source_parts {
    SOURCE_INPUTS = 1,
    SOURCE_LABELS = 2,
    SOURCE_BOTH = SOURCE_INPUTS | SOURCE_LABELS
};

/* A yes or no that is worked out from the file unless the user gave it. */
enum source_choice {
    CHOICE_OPEN,
    CHOICE_YES,
    CHOICE_NO
};

/* Told after each sample how far a pass over a source is. `total` is 0 while it is unknown. */
struct source_progress {
    void (*report)(void *context, int64_t done, int64_t total); /* may be NULL */
    void *context;
};

/* Text that goes with a sample, and is neither input nor label. */
enum source_tag {
    TAG_NAME,
    TAG_GROUP, /* such as a patient, whose samples a split keeps together */
    TAG_COUNT
};

/* The option that names each one's column. */
extern const char *const source_tag_options[TAG_COUNT];

/* All zeros gives the defaults. An option that a source cannot honour is refused. */
struct source_options {
    struct name_list targets;       /* a table's columns of labels, by name or number */
    struct name_list dropped;       /* and those to leave out */
    struct name_list inputs;        /* if there is a header: these columns alone, in this order */
    struct name_list usual_targets; /* beside `inputs`: the labels, if all are there */
    struct name_list categories;    /* columns that are such whatever their cells look like */
    const char *tag_columns[TAG_COUNT]; /* or NULL */
    const char *member;        /* which table of an HDF5 file, or which array of a .npz; or NULL */
    bool labels_beside_inputs; /* in one .npz */
    enum source_choice day_first;
    bool skips_unlabelled; /* rows of a table, where they would otherwise be refused */
    bool trusts_labels;    /* a word such as NA is a class */
    enum source_choice header;
    enum source_choice decimal_comma;
    enum source_choice channels_first; /* of an array of images */
    int short_side;                    /* that larger pictures shrink to, or 0 */
    int quality;                       /* of a shrunk JPEG, or 0 */
    int threads;                       /* that check pictures, or 0 for every processor */
    bool quiet;                        /* no notes, as the file has been opened before */
};

enum input_encoding {
    INPUT_BYTES,   /* uint8 */
    INPUT_FLOATS,  /* float32, all finite but for the missing values of a table with `types` */
    INPUT_DOUBLES, /* float64, all within float32's range */
    INPUT_ENCODED  /* a JPEG or PNG file that decodes */
};

/* Either text or `label_width` finite numbers. */
struct label {
    const char *text;
    const double *values;
};

/* Valid until the source's next sample. */
struct source_sample {
    const void *input;
    size_t size; /* in bytes */
    struct label label;
    const char *tags[TAG_COUNT];    /* or NULL; a picture's name is its path within the folder */
    int extents[3];                 /* a picture's height, width and channels */
    const char *const *cells;       /* of a table: its inputs as text, */
    const char *const *label_cells; /* and its labels */
};

/* The caller reads the fields, and the source's type fills them. */
struct source {
    const struct source_type *type;
    const struct source_options *options;
    enum source_parts parts;
    struct path path;
    void *state;

    /* Before the first sample, the caller may change INPUT_FLOATS to INPUT_DOUBLES. */
    enum input_encoding encoding;
    bool has_doubles; /* the file's numbers may have more digits than float32 */
    int rank;         /* of one input: 1 for a row, 3 for H,W,C, 0 if encoded */
    int extents[3];
    bool may_be_signal;       /* it is delivered as a grey image, but is as narrow as a signal */
    struct name_list columns; /* of a table with a header */

    /* Of a table. Without `types`, which a survey of its columns sets, it takes only numbers. */
    enum decimal_mark decimal;
    bool *are_categories; /* for each input: the options say so */
    struct column_types types;
    bool *unwanted;     /* NULL, or for each input: the survey found no use for it */
    bool follows_model; /* the types are a training set's, and so not the user's to choose */
    bool gives_cells;   /* set by the caller: inputs stay text */

    int label_width;
    struct name_list label_names; /* of the columns of labels, in a table with a header */

    int64_t position; /* of the latest sample: its line in a table, else its index */
    int64_t skipped;  /* so far: files that were no pictures, or rows without a label */

    /* After source_leave_out(): which of the file's inputs are kept, and room for those. */
    int *kept;
    void *kept_values;
};

enum source_feature {
    FEATURE_NONE = 0,
    FEATURE_COLUMNS = 1,
    FEATURE_CHANNELS = 2,
    FEATURE_PICTURES = 4
};

struct source_type {
    const char *name; /* as in "an IDX file" */
    const char *unit; /* what `position` counts */
    enum source_feature feature;
    bool has_members; /* it may hold several tables or arrays */

    /* Looks at a file's first bytes, which end with a NUL. */
    bool (*recognise)(const char *start, size_t size);
    int (*open)(struct source *source, struct error *error);
    int (*next)(struct source *source, struct source_sample *sample, struct error *error);
    void (*close)(struct source *source); /* also after a failed open */
};

extern const struct source_type idx_source;
extern const struct source_type npy_source;
extern const struct source_type npz_source;
extern const struct source_type table_source;
extern const struct source_type frame_source;
extern const struct source_type folder_source;

int source_check_options(const struct source_type *type, const char *path,
                         const struct source_options *options, struct error *error);

/* Of the lists that a command line fills. */
void source_options_clear(struct source_options *options);

void source_close(struct source *source);

/* Of one value of an array or a table. */
size_t source_value_bytes(const struct source *source);

/* Once, before the first sample of a source of rows. `unwanted` has a flag for each input. */
int source_leave_out(struct source *source, const bool *unwanted, struct error *error);

/* How the user gets rid of columns in a source of rows. */
const char *source_surplus_advice(const struct source *source);

/* Returns 1 with a sample, 0 at the end, or -1. */
int source_next(struct source *source, struct source_sample *sample, struct error *error);

/* Begins the message with the file and a position in it. Returns -1. */
int source_locate(const struct source *source, int64_t position, struct error *error);

#endif
