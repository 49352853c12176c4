/* A run's data: its training set and any number of sets to evaluate on, opened and checked
 * together. Sets are numbered: the training set, `val`, further validation sets, `train_eval`,
 * `test` and further test sets, as far as the config has them. */
#ifndef STINT_DATA_DATA_H
#define STINT_DATA_DATA_H

#include "cluster/cluster.h"
#include "config/config.h"
#include "data/augment/augment.h"
#include "data/role.h"
#include "data/set.h"
#include "data/standardization.h"

struct data;

/* The keys under data. */
extern const struct config_key data_keys[];

/* Collective, and all ranks get the same outcome. Checks all that can be checked without reading
 * every input, each target included. Resolves the keys under data and augment.
 * The config and the cluster outlive the data. */
struct data *data_open(struct config *config, const struct cluster *cluster, struct error *error);

/* The same for a trained model, with what data_description() gave. The chosen sets are numbered
 * from 1, and set 0 has no samples. The training files are only opened for a set that is a part of
 * them. */
struct data *data_open_described(const struct config *config, const char *description,
                                 const struct data_choice *choice, const struct cluster *cluster,
                                 struct error *error);

void data_close(struct data *data);

/* JSON of all that other sets take from the training set. It does not depend on where that lies. */
const char *data_description(const struct data *data);

/* The same for all sets, and as the loader delivers it: after any augmentation. */
const struct sample_shape *data_sample_shape(const struct data *data);

/* The training set's `shape` and `encoded` as it is stored, and what brings a sample from there to
 * data_sample_shape(). */
const struct set_facts *data_stored(const struct data *data);
const struct augment *data_augment(const struct data *data);

int data_set_count(const struct data *data);

/* That of its stream of metrics: train, val, val_NAME, train_eval, test or test_NAME. */
const char *data_set_name(const struct data *data, int set);
enum data_role data_set_role(const struct data *data, int set);

/* The path or the source that its samples come from, for messages. */
const char *data_set_origin(const struct data *data, int set);

/* -1 if no set from 1 on has that name. */
int data_find_set(const struct data *data, const char *name);

/* 0 for a number that no set has. */
int64_t data_samples(const struct data *data, int set);

/* How many an epoch trains on: with patches, several from each sample of the training set. */
int64_t data_epoch_samples(const struct data *data);

/* Text that changes when the samples do, but not when they move or are cut into other shards. NULL
 * if there are none. Parts of the training files count with the training set. */
const char *data_fingerprint(const struct data *data, enum data_print print);

/* Refuses data whose fingerprint is another than it `was`. Either may be absent: NULL, or "".
 * `task` is NULL in a run without tasks. */
int data_check_fingerprint(const struct data *data, enum data_print print, const char *was,
                           const char *task, struct error *error);

/* A fingerprint knows classes only by their numbers. This refuses other names for them than in an
 * earlier data_description(). */
int data_check_classes(const struct data *data, const char *description, const char *task,
                       struct error *error);

/* A fingerprint covers only some inputs of a large set, and a digest covers all. It is 0 if the
 * sets have no files, with data.verify=false, and until data_measure() or data_verify() has taken
 * it. */
uint64_t data_digest(const struct data *data, enum data_print print);

/* On rank 0: a number to keep outside the checkpoints, which says that the files as they now lie
 * have that digest. 0 if they are better read again. */
uint64_t data_receipt(const struct data *data, enum data_print print, uint64_t digest);

/* On rank 0. Leaves in the run's folder what spares later stints the opening's long reads. */
int data_keep_notes(const struct data *data, const char *folder, struct error *error);

/* Collective, with one outcome, once the data is centred. Refuses data whose digest is another than
 * it `was`, unless that is 0. It reads every sample, unless some rank `has_receipt` for `was`. */
int data_verify(struct data *data, enum data_print print, uint64_t was, bool has_receipt,
                const char *task, struct error *error);

/* JSON arrays of the names of the outputs, and of a table's input columns; NULL if there are none.
 */
const char *data_class_names(const struct data *data);
const char *data_column_names(const struct data *data);

/* The character of each token id, in UTF-8; NULL unless the tokens are characters. */
const char *data_characters(const struct data *data);

/* A sample's place in the files that it comes from, which for a part of them is not its own. */
int64_t data_sample_place(const struct data *data, int set, int64_t sample);

/* These two are for the thread that creates the loaders, and work while those run. A sample's name
 * is its entry in /names, or else its place; it is cheap in order, and the caller frees it. A
 * sample is read as a loader would deliver it, but with nothing random. */
char *data_sample_name(const struct data *data, int set, int64_t sample, struct error *error);
int data_read_sample(const struct data *data, int set, int64_t sample, void *input, void *target,
                     struct error *error);

/* The data owns the arrays. Before the first loader, either data_measure() fills them, or the
 * caller does from a checkpoint, and then has data_centre() give the readers their origins. */
struct data_statistics *data_statistics(struct data *data);
struct side_statistics data_side_statistics(const struct data *data, enum data_side side);
void data_centre(struct data *data);

/* Whether any of that side's origins is not 0. */
bool data_is_centred(const struct data *data, enum data_side side);

/* Whether the loader standardises each input by itself. The statistics are then 0 and 1. */
bool data_standardizes_samples(const struct data *data);

/* False if that side's statistics have been given, or it is not standardised. */
bool data_would_measure(const struct data *data, enum data_side side);

/* On rank 0, before data_measure(), which then passes them on in place of its own. Those of inputs
 * are in units of sample_input_scale(). */
int data_give_statistics(struct data *data, enum data_side side, const struct data_numbers *means,
                         const struct data_numbers *stds, struct error *error);

/* Collective, with one outcome. Reads and checks every sample of every set, and takes the digests.
 * The bits do not depend on ranks, threads or shards. */
int data_measure(struct data *data, struct error *error);

/* At most how much host memory a rank's caches and loaders take, beside their batch buffers. */
size_t data_memory_bytes(const struct data *data);

/* The caches' part of that; and a smaller budget for them than data.cache, before any loader. */
size_t data_cache_bytes(const struct data *data);
int data_limit_cache(struct data *data, size_t budget, struct error *error);

#endif
