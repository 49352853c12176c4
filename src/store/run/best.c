#include "store/run/best.h"

#include "base/log.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static struct path file_of(const struct best_query *query)
{
    return folder_file(query->folder, folder_best_name(query->task).text);
}

static const struct best *record_of(const struct best_query *query)
{
    return header_best(query->newest, query->index);
}

static int check_header(const struct best_query *query, const char *path,
                        const struct checkpoint_header *stored, struct error *error)
{
    const struct checkpoint_header *newest = query->newest;
    const struct best *record = record_of(query);
    const struct best *own = header_best(stored, query->index);
    const bool won = best_exists(own) && own->step == stored->step;
    const bool is_recorded = best_exists(record) && own->step == record->step &&
                             own->score == record->score && own->loss == record->loss;
    const bool is_later = newest->concluded ? own->step > newest->step
                                            : !best_exists(record) || own->step > record->step;

    if (strcmp(stored->run_hash, newest->run_hash) != 0)
        return error_input(error, "%s is another run's", path);
    if (!won || !(is_recorded || is_later))
        return error_input(error, "%s is from step %" PRId64 ", and is not the run's best", path,
                           stored->step);
    return 0;
}

static int check_file(const struct best_query *query, const char *path,
                      struct checkpoint_header *stored, struct error *error)
{
    if (!file_exists(path))
        return error_input(error, "%s is missing", path);
    return checkpoint_read_header(path, stored, error) < 0
               ? -1
               : check_header(query, path, stored, error);
}

int best_check(const struct best_query *query, struct checkpoint_header *stored,
               struct error *error)
{
    return check_file(query, file_of(query).text, stored, error);
}

static int load_file(const struct best_query *query, const char *path,
                     struct checkpoint_target *target, struct checkpoint_summary *summary,
                     struct error *error)
{
    return check_file(query, path, &summary->header, error) < 0
               ? -1
               : checkpoint_load(path, target, summary, error);
}

static int may_be_spare(const struct dirent *entry)
{
    return folder_is_best_name(entry->d_name) || strcmp(entry->d_name, FOLDER_LAST) == 0;
}

/* Each checkpoint of a step holds all of its weights, whichever score it was kept for. */
static bool load_spare(const struct best_query *query, struct path *path,
                       struct checkpoint_target *target, struct checkpoint_summary *summary)
{
    struct dirent **entries = NULL;
    const int count = scandir(query->folder->path.text, &entries, may_be_spare, alphasort);
    struct error ignored;

    *path = folder_checkpoint(query->folder, record_of(query)->step);
    bool found = load_file(query, path->text, target, summary, &ignored) == 0;

    for (int i = 0; i < count; i++) {
        if (!found) {
            *path = folder_file(query->folder, entries[i]->d_name);
            found = load_file(query, path->text, target, summary, &ignored) == 0;
        }
        free(entries[i]);
    }
    free(entries);
    return found;
}

/* Whether the file is the best of later steps than those that are recorded. */
static bool is_ahead(const struct best_query *query)
{
    struct checkpoint_header stored;
    struct error ignored;

    return best_check(query, &stored, &ignored) == 0 && stored.step != record_of(query)->step;
}

/* A run that `goes_on` trains again what came after its newest sound checkpoint. */
static int load_best(const struct best_query *query, bool goes_on, struct path *path,
                     struct checkpoint_target *target, struct checkpoint_summary *summary,
                     struct error *error)
{
    *path = file_of(query);
    if (load_file(query, path->text, target, summary, error) == 0)
        return 1;
    if (error->status != STINT_BAD_INPUT)
        return -1;

    if (!goes_on && is_ahead(query)) {
        error_append(
            error,
            "; train the run again to make its best weights anew, or name an earlier checkpoint");
        return -1;
    }
    if (!best_exists(record_of(query))) {
        if (file_exists(path->text))
            log_warning("%s, so it is ignored", error->message);
        return 0;
    }

    if (load_spare(query, path, target, summary)) {
        log_warning("%s; %s has the best weights, and takes its place", error->message, path->text);
        return 1;
    }
    error_append(error, ", and no other checkpoint has the best weights, of step %" PRId64,
                 record_of(query)->step);
    return -1;
}

int best_load(const struct best_query *query, struct path *path, struct checkpoint_target *target,
              struct checkpoint_summary *summary, struct error *error)
{
    return load_best(query, false, path, target, summary, error);
}

int best_mend(const struct best_query *query, struct error *error)
{
    const struct path file = file_of(query);
    struct checkpoint_summary summary = {0};
    struct path source;
    const int found = load_best(query, true, &source, NULL, &summary, error);

    free(summary.config);
    if (found <= 0 || strcmp(source.text, file.text) == 0)
        return MIN_OF(found, 0);
    return file_link(source.text, file.text, error);
}
