/* A set: the samples of one HDF5 file, a folder of them or a glob, read where they lie, or those of
 * a registered source.
 *
 * To look at one without a config:
 *     set_open(&(struct set_options){.path = path, .lenient = true}, NULL, &alone, error)
 * Once open, any number of threads may read from a set. */
#ifndef STINT_DATA_SET_H
#define STINT_DATA_SET_H

#include "cluster/cluster.h"
#include "data/moments.h"
#include "data/schema.h"
#include "data/set_access.h"

struct set;

/* Collective, with one outcome. Rank 0 reads the metadata for all, and checks every target.
 * `schema` is NULL for a training set. For any other it says what the targets are, settles what
 * the options leave open, and outlives the set. */
struct set *set_open(const struct set_options *given, const struct set_schema *schema,
                     const struct cluster *cluster, struct error *error);

/* The same samples, through a cache of its own. `original` is of files, and outlives the clone. */
struct set *set_clone(const struct set *original, struct error *error);
void set_close(struct set *set);

const struct set_options *set_given(const struct set *set);
const struct set_facts *set_facts(const struct set *set);

/* Its path, or its source's name. */
const char *set_origin(const struct set *set);

/* Fills an empty schema with what other sets take from this one, which outlives it. */
int set_describe(const struct set *set, struct set_schema *schema, struct error *error);

/* A JSON array, or NULL if the data names no classes. */
const char *set_class_names(const struct set *set);

/* Adds up, in shape.outputs zeroed counts, how often each class or label occurs. A soft target
 * counts for each class that has at least half of it. Not for real values. */
int set_count_classes(struct set *set, int64_t *counts, struct error *error);

int set_read_input(struct set *set, int64_t sample, set_visitor *visit, void *context,
                   struct error *error);

/* The same, and writes the target too unless that is NULL. */
int set_read_sample(struct set *set, int64_t sample, set_visitor *visit, void *context,
                    void *target, struct error *error);

/* Visits `count` samples in their order: each one's input with the context `inputs` and, unless
 * `targets` is NULL, each one's target with that. */
int set_read_run(struct set *set, int64_t first, int64_t count, set_visitor *visit, void *inputs,
                 void *targets, struct error *error);

/* A set that `delivers` has this and the next in place of set_read_run(). This one writes the input
 * and, unless that is NULL, the target. Real targets are not yet standardised. */
int set_deliver(struct set *set, const struct set_request *request, void *input, void *target,
                struct error *error);

/* Reads and checks all of one sample, and adds to the digest and to the moments of each side that
 * has any. Both are the same however the sample is stored. */
int set_measure(struct set *set, int64_t sample, uint64_t *digest, struct moments *const *moments,
                struct error *error);

/* Before the set is centred: visits the raw inputs or real targets of rising `samples` as doubles,
 * with all their stored digits. They may not be finite. */
int set_read_exact(struct set *set, enum data_side side, const int64_t *samples, int64_t count,
                   set_visitor *visit, void *context, struct error *error);

/* Whether floats hold that side's stored numbers exactly. */
bool set_fits_floats(const struct set *set, enum data_side side);

/* While nothing is being read: from now on, an origin is taken from each channel of raw inputs, or
 * each real target, before it is rounded to a float. `origins` is NULL, or outlives the set. */
void set_centre(struct set *set, enum data_side side, const double *origins);

/* Writes sample_target_bytes(). */
int set_read_target(struct set *set, int64_t sample, void *target, struct error *error);

/* Writes each sample's class, where targets are classes. */
int set_read_classes(struct set *set, int32_t *classes, struct error *error);

/* Writes a hash of each sample's number or text in `dataset`, or if that is NULL, of its series. */
int set_read_groups(const struct set *set, const char *dataset, uint64_t *groups,
                    struct error *error);

/* Its entry in /names, or else its index. The caller frees it. For one thread at a time. */
char *set_sample_name(struct set *set, int64_t sample, struct error *error);

/* Puts the sample's file, place and name before the message. */
void set_blame(struct set *set, int64_t sample, struct error *error);

/* A hash of all targets, whatever their type and files; of a source, of what it says of itself. */
uint64_t set_target_hash(const struct set *set);

/* Of files: a number that changes whenever one of them may have, or 0 if there is no telling. */
uint64_t set_stamp(const struct set *set);

/* Sizes the cache, while nothing is being read. A set starts with none, for reading in order. */
int set_plan(struct set *set, size_t cache_bytes, struct set_access access, enum set_pace *pace,
             struct error *error);

/* While nothing is being read: closes its own files, and empties a cache that is not whole. */
void set_rest(struct set *set);

/* What a cache of the whole set takes: 0 for a source, which has none. */
size_t set_whole_bytes(const struct set *set);

/* At most what it took to pack a table into memory, if the set is one that is read in place. */
size_t set_in_place_bytes(const struct set *set);

/* About how much one thread takes beside the cache while it reads. */
size_t set_reading_bytes(const struct set *set);

/* While nothing is being read: copies the files into `folder`, unless they are there, and reads the
 * copies from then on. Processes that share the folder share the work. A signal cuts it short.
 * After a failure the set still works, from where it lies. */
int set_stage(struct set *set, const char *folder, const struct cluster *cluster,
              struct error *error);

#endif
