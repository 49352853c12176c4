/* Turns a source and its labels into a folder of shards. */
#ifndef STINT_DATA_PACK_PACK_H
#define STINT_DATA_PACK_PACK_H

#include "data/pack/writer.h"

struct pack_request {
    const char *source;
    const char *folder;               /* NULL for one shard in memory, of at most `shard_bytes` */
    const char *labels;               /* NULL if the source has its own, or they lie beside it */
    const char *classes_from;         /* a packed set whose classes these samples share, or NULL */
    const char *target_kind;          /* one of target_kind_names, or NULL to go by the labels */
    const struct column_types *rules; /* of a run that the table is for, or NULL */
    enum source_choice labels_header;
    bool doubts_labels; /* NA is a missing label, even if the kind is given as class */
    bool keeps_row_numbers;
    size_t shard_bytes;
    struct source_options options;
    struct source_progress progress; /* of reading the labels, and then of packing */
};

struct pack_summary {
    struct writer_summary written;
    int64_t skipped;
    int kinds[COLUMN_UNUSED + 1]; /* how many of a table's columns are of each */
    int with_missing;
    enum input_encoding encoding;
    int rank;
    int extents[3];
    enum target_kind target;
    int outputs;
};

int pack(const struct pack_request *request, struct pack_summary *summary, struct error *error);

#endif
