/* What a checkpoint records of a task's data: its statistics and the shape of a sample, under
 * /data, and its fingerprints. `task` is NULL in a run without tasks. */
#ifndef STINT_STORE_CHECKPOINT_DATA_RECORD_H
#define STINT_STORE_CHECKPOINT_DATA_RECORD_H

#include "data/data.h"
#include "store/checkpoint/extras.h"
#include "store/checkpoint/header.h"

/* The extra, beside the statistics, that holds data_description(). */
#define DATA_RECORD_DESCRIPTION "description"

/* The one that holds what loss.class_weights=balanced has found. */
#define DATA_RECORD_CLASS_WEIGHTS "class_weights"

/* A fingerprint that the data has no set for stays as it was. */
int data_record_put(struct checkpoint_header *header, struct extras *extras, const char *task,
                    struct data *data, struct error *error);

/* Gives the data the statistics that were put. */
int data_record_get(const struct extras *extras, const char *task, struct data *data,
                    struct error *error);

/* Refuses data that has changed since. */
int data_record_check(const struct checkpoint_header *header, const struct extras *extras,
                      const char *task, struct data *data, struct error *error);

#endif
