/* What a source's labels mean, which takes a look at all of them, and how each is stored. */
#ifndef STINT_DATA_PACK_LABELLING_H
#define STINT_DATA_PACK_LABELLING_H

#include "base/text.h"
#include "data/pack/source.h"
#include "data/shard.h"

enum {
    LABELLING_MAX_CLASSES = 100000,
    LABELLING_MAX_NAME_BYTES = 1000
};

/* Starts as zeros. The caller may decide the kind, or everything, before the labels are scanned. */
struct labelling {
    bool kind_given;
    enum target_kind kind;
    int outputs;            /* classes, labels or values */
    struct name_list names; /* of the outputs; if there are none, a class is its own number */
    char *column;           /* that the classes are in, if it has a name; or NULL */
    bool needs_doubles;     /* real values that float32 would blur */
    const char *origin;     /* the set that all of the above came from, or NULL */

    struct name_list plain_names; /* `names`, with one spelling for each whole number */
};

/* 10 classes, 1 real value */
struct phrase labelling_describe(enum target_kind kind, int outputs);

void labelling_clear(struct labelling *targets);

/* Reads the labels to their end, and decides what is not yet decided. Returns their count or -1. */
int64_t labelling_survey(struct labelling *targets, struct source *labels,
                         struct source_progress progress, struct error *error);

/* Of one stored target: an int64 for a class, else `outputs` floats or doubles. */
size_t labelling_bytes(const struct labelling *targets);

/* Stores the label that `labels` has just given. */
int labelling_encode(struct labelling *targets, const struct source *labels, struct label label,
                     void *stored, struct error *error);

#endif
