#include "jobs/train/data_digests.h"

#include "base/log.h"
#include "base/text.h"
#include "store/checkpoint/extras.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RECEIPTS ".verified"

enum {
    LINE_BYTES = 17 /* a receipt in hexadecimal */
};

struct receipts {
    char *kept; /* NULL if the folder has none, and on all ranks but the first */
    char valid[MAX_TASKS * DATA_PRINTS * LINE_BYTES + 1];
};

static const char *const names[DATA_PRINTS] = {
    [PRINT_OF_TRAINING] = "train_digest",
    [PRINT_OF_OTHERS] = "eval_digest",
};

bool data_digests_include(const char *name)
{
    const char *last = path_name(name);

    return text_starts_with(name, "data/") && (strcmp(last, names[PRINT_OF_TRAINING]) == 0 ||
                                               strcmp(last, names[PRINT_OF_OTHERS]) == 0);
}

/* Empty if there is none. */
static struct phrase receipt_line(const struct resolved_run *task, enum data_print print,
                                  uint64_t digest)
{
    const uint64_t receipt = data_receipt(task->data, print, digest);
    struct phrase line = {""};

    if (receipt != 0)
        snprintf(line.text, sizeof line.text, "%016" PRIx64 "\n", receipt);
    return line;
}

/* Collective. The digest of sets that the config no longer has stays as it was. */
static int verify(struct extras *extras, const struct resolved_run *task, enum data_print print,
                  struct receipts *receipts, const struct cluster *cluster, struct error *error)
{
    const struct extra_name name = extras_name("data", task->task, names[print]);
    const struct h5_shape shape = {H5_KIND_INT64, .rank = 0};
    uint64_t was = 0;

    if (extras_find(extras, name.text) && extras_get(extras, name.text, shape, &was, error) < 0)
        return -1;

    const struct phrase line = receipt_line(task, print, was);
    const bool has_receipt = line.text[0] && receipts->kept && strstr(receipts->kept, line.text);
    if (data_verify(task->data, print, was, has_receipt, task->task, error) < 0)
        return -1;

    const uint64_t is = data_digest(task->data, print);
    const size_t used = strlen(receipts->valid);

    snprintf(receipts->valid + used, sizeof receipts->valid - used, "%s",
             receipt_line(task, print, is).text);
    return cluster_agree(cluster, is == 0 ? 0 : extras_put(extras, name.text, shape, &is, error),
                         error);
}

/* Receipts and notes only save time, so a run goes on without them. */
static void keep_receipts(const struct receipts *receipts, const char *path,
                          const struct resolved_run *resolved, const struct folder *folder)
{
    struct error error;
    int result = 0;

    if (strcmp(receipts->valid, receipts->kept ? receipts->kept : "") != 0)
        result = file_write(path, receipts->valid, strlen(receipts->valid), &error);
    for (int i = 0; result == 0 && i < resolved->task_count; i++)
        result = data_keep_notes(resolved_task(resolved, i)->data, folder->path.text, &error);
    if (result < 0)
        log_warning("%s; the next stint will read all samples again", error.message);
}

int data_digests_verify(struct extras *extras, const struct resolved_run *resolved,
                        const struct folder *folder, const struct cluster *cluster,
                        struct error *error)
{
    const struct path path = cluster->rank == 0 ? folder_file(folder, RECEIPTS) : (struct path){""};
    struct receipts receipts = {0};
    struct error absent;
    int result = 0;

    if (cluster->rank == 0)
        receipts.kept = file_read(path.text, sizeof receipts.valid, NULL, &absent);
    for (int i = 0; i < resolved->task_count * DATA_PRINTS && result == 0; i++)
        result = verify(extras, resolved_task(resolved, i / DATA_PRINTS), i % DATA_PRINTS,
                        &receipts, cluster, error);

    if (result == 0 && cluster->rank == 0)
        keep_receipts(&receipts, path.text, resolved, folder);
    free(receipts.kept);
    return result;
}
