/* A model's folder, as Hugging Face has them: config.json, weights in one file or in several with
 * an index, and a tokenizer's files. Any of them may be a symbolic link. */
#ifndef STINT_STORE_WEIGHTS_MODEL_FOLDER_H
#define STINT_STORE_WEIGHTS_MODEL_FOLDER_H

#include "base/file.h"
#include "store/weights/state_dict.h"

#define MODEL_FOLDER_CONFIG "config.json"
#define MODEL_FOLDER_WEIGHTS "model.safetensors"
#define MODEL_FOLDER_INDEX MODEL_FOLDER_WEIGHTS ".index.json"
#define MODEL_FOLDER_TEMPLATES "additional_chat_templates"

/* The folder that a path stands for: itself, or that of the weights or the index that it names.
 * False if it is neither. */
bool model_folder_of(const char *path, struct path *folder);

/* Fills an empty dict as safetensors_read() does, and `*file` with the name to report it under.
 * Returns 1, or 0 if the folder is no model's. */
int model_folder_read(struct state_dict *dict, const char *folder, struct path *file,
                      struct error *error);

/* The same for a safetensors file, one from torch.save(), or an index of shards, of any name.
 * Returns 0 or -1. */
int model_folder_read_file(struct state_dict *dict, const char *path, struct error *error);

/* Writes the weights as one file or, if they are larger than `shard_bytes`, in shards of up to that
 * size or of one larger tensor, and then their index. Last, it removes any other weights there. */
int model_folder_write(const struct state_dict *dict, const char *folder, double shard_bytes,
                       struct error *error);

/* Visits the one file of weights, and any shards. Returns how many there are, or -1. */
int model_folder_each_file(const char *folder, int (*visit)(const char *path, struct error *),
                           struct error *error);

#endif
