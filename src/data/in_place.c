#include "data/in_place.h"

#include "base/text.h"
#include "data/frame/frame.h"
#include "data/pack/pack.h"
#include "data/pack/parquet.h"
#include "data/pack/source_open.h"
#include "data/read/row_set.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* A target that names a dataset is one, even beside a table. */
static bool has_object(const char *path, const char *name)
{
    struct error ignored;

    h5_lock();
    const hid_t file = h5_open(path, &ignored);
    const bool found = file >= 0 && h5_exists(file, name);
    h5_close(file);
    h5_unlock();
    return found;
}

static bool is_meant(const struct set_options *options, const struct set_schema *schema)
{
    const bool wants_table = options->target || (schema && (schema->rules || schema->column_names));
    struct error ignored;
    const struct source_type *type = source_recognise(options->path, &ignored);

    if (type == &frame_source)
        return wants_table && !has_object(options->path, options->target ? options->target : "y") &&
               frame_is_in(options->path);
    return type == &npz_source || (type == &table_source && wants_table) ||
           (!type && parquet_recognise(options->path));
}

bool in_place_is_meant(const struct set_options *options, const struct set_schema *schema,
                       const struct cluster *cluster)
{
    return cluster_any(cluster,
                       cluster->rank == 0 && !options->no_targets && is_meant(options, schema));
}

/* NULL to go by the labels. */
static const char *target_kind(const struct set_options *options, const struct set_schema *schema)
{
    if (schema)
        return target_kind_names[schema->target_column ? TARGET_CLASS : schema->facts.shape.target];
    if (options->has_loss &&
        (options->loss == LOSS_MSE || options->loss == LOSS_L1 || options->loss == LOSS_HUBER))
        return target_kind_names[TARGET_REAL];
    return options->has_loss && options->loss == LOSS_CROSS_ENTROPY && options->target &&
                   !strchr(options->target, ',')
               ? target_kind_names[TARGET_CLASS]
               : NULL;
}

static int make_request(struct pack_request *request, const struct set_options *options,
                        const struct set_schema *schema, struct error *error)
{
    const struct source_type *type = source_recognise(options->path, error);
    const char *group = options->is_split ? config_text(options->config, "data.split.group") : NULL;
    const char *target = options->target || !schema ? options->target : schema->options.target;
    struct stat status;

    *request = (struct pack_request){
        .source = options->path,
        .target_kind = target_kind(options, schema),
        .rules = schema ? schema->rules : NULL,
        .doubts_labels = !(schema && schema->class_names && strstr(schema->class_names, "\"NA\"")),
        .shard_bytes = SET_SMALL_BYTES,
        .options = {.tag_columns[TAG_GROUP] = group ? group + (group[0] == '/') : NULL,
                    .member = options->input}};
    if (!type)
        return -1;
    if (type == &table_source && stat(options->path, &status) == 0 &&
        status.st_size > SET_SMALL_BYTES)
        return error_input(error,
                           "%s is over %s, the limit for reading it in place; make shards of it "
                           "with 'stint pack'",
                           options->path, text_bytes(SET_SMALL_BYTES).text);
    if (type == &npz_source && options->channels != CHANNELS_AUTO)
        request->options.channels_first =
            options->channels == CHANNELS_FIRST ? CHOICE_YES : CHOICE_NO;

    if (type == &npz_source)
        target = options->target;
    else if (schema && !options->target &&
             set_schema_target_columns(schema, &request->options.targets, error) < 0)
        return -1;
    return target && request->options.targets.count == 0
               ? names_add(&request->options.targets, target, error)
               : 0;
}

static void replace_in_message(struct error *error, const char *old, const char *prefix,
                               const char *new)
{
    const struct error before = *error;
    const char *rest = before.message;

    error->message[0] = '\0';
    for (const char *found; (found = strstr(rest, old)); rest = found + strlen(old)) {
        const bool is_whole = found[strlen(old)] != '-';

        error_append(error, "%.*s%s%s", (int)(found - rest), rest, is_whole ? prefix : "",
                     is_whole ? new : old);
    }
    error_append(error, "%s", rest);
}

/* Messages about packing speak of its command line. */
static void translate_advice(const struct set_options *options, struct error *error)
{
    replace_in_message(error, ", or their file with --labels", "", "");
    replace_in_message(error, "--target", options->key, ".target");
    replace_in_message(error, "--input", options->key, ".input");
    replace_in_message(error, "--group", "", "data.split.group");
    replace_in_message(error, "--target-kind class or --target-kind real", "",
                       "loss.name=cross_entropy or loss.name=mse");
    if (strstr(error->message, " --"))
        error_append(error, ". For such options, make shards of it with 'stint pack'");
}

static FILE *pack_into_memory(const struct set_options *options, const struct set_schema *schema,
                              struct error *error)
{
    struct pack_request request;
    struct pack_summary summary = {0};
    const bool is_packed =
        make_request(&request, options, schema, error) == 0 && pack(&request, &summary, error) == 0;
    const size_t size = (size_t)summary.written.bytes;
    FILE *memory = is_packed ? fdopen(memfd_create("shard", MFD_CLOEXEC), "w") : NULL;
    const bool is_written =
        memory && fwrite(summary.written.image, 1, size, memory) == size && fflush(memory) == 0;

    if (!is_packed)
        translate_advice(options, error);
    else if (!is_written)
        error_describe(error, STINT_FAILED, "cannot keep %s in memory: %m", options->path);
    if (memory && !is_written)
        fclose(memory);
    free(summary.written.image);
    source_options_clear(&request.options);
    return is_written ? memory : NULL;
}

struct set *in_place_open(const struct set_options *options, const struct set_schema *schema,
                          const struct cluster *cluster, struct error *error)
{
    FILE *memory = pack_into_memory(options, schema, error);
    struct set *set = NULL;
    struct phrase path;

    if (memory) {
        snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fileno(memory));
        set = row_set_open_memory(options, path.text, memory, schema, error);
    }
    if (memory && !set) {
        replace_in_message(error, path.text, "", options->path);
        fclose(memory);
    }
    if (cluster_agree(cluster, set ? 0 : -1, error) == 0)
        return set;
    if (set)
        set->type->close(set);
    return NULL;
}
