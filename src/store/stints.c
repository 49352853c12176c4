#include "store/stints.h"

#include "base/clock.h"
#include "base/log.h"

#include <string.h>
#include <unistd.h>

#define FORMAT "stint-stints"
#define VERSION 1

/* Another host's lock may be invisible here, so its stint counts as running until it has been
 * silent for this long. */
#define SILENCE_SECONDS 300

/* Open MPI's ranks outlive a killed launcher by one or two seconds. */
#define ORPHAN_SECONDS 5

static json_t *new_record(void)
{
    return json_pack("{s:s, s:i, s:i, s:[]}", "format", FORMAT, "version", VERSION, "steps", 0,
                     "stints");
}

static json_t *read_record(const struct folder *folder, struct error *error)
{
    const struct path path = folder_file(folder, FOLDER_STINTS);

    if (!file_exists(path.text))
        return new_record();

    json_t *record = json_file_read(path.text, error);
    if (json_is_array(json_object_get(record, "stints")))
        return record;

    if (record)
        error_describe(error, STINT_BAD_INPUT, "%s has no list of stints", path.text);
    error_append(error, "; it only records past stints, so the run can go on if you remove it");
    json_decref(record);
    return NULL;
}

static json_t *last_stint(const json_t *record)
{
    const json_t *stints = json_object_get(record, "stints");

    return json_array_get(stints, json_array_size(stints) - 1);
}

static bool has_ended(const json_t *stint)
{
    return json_is_string(json_object_get(stint, "ended"));
}

/* Its steps after the last checkpoint are lost. */
static void note_killed(json_t *stint, int64_t checkpoint_step)
{
    json_object_set_new(stint, "ended", json_string("killed"));
    json_object_set_new(stint, "last_step", json_integer(checkpoint_step));
}

static struct path machine_name(void)
{
    struct path name = {""};

    gethostname(name.text, sizeof name.text - 1);
    return name;
}

void stints_await_orphans(const struct folder *folder)
{
    const double deadline = clock_seconds() + ORPHAN_SECONDS;
    struct error ignored;
    json_t *record = folder_is_claimed(folder) ? read_record(folder, &ignored) : NULL;
    const char *launcher = json_string_value(json_object_get(last_stint(record), "launcher"));
    const bool may_be_orphans = launcher && strcmp(launcher, launch_name(LAUNCHER_MPIRUN)) == 0;

    while (may_be_orphans && folder_is_claimed(folder) && clock_seconds() < deadline)
        clock_sleep(0.05);
    json_decref(record);
}

json_t *stints_begin(const struct folder *folder, const struct stint_start *start,
                     struct error *error)
{
    const struct cluster *cluster = start->cluster;
    json_t *record = read_record(folder, error);

    if (!record)
        return NULL;
    if (last_stint(record) && !has_ended(last_stint(record)))
        note_killed(last_stint(record), start->step);

    json_object_set_new(record, "steps", json_integer(start->steps));
    if (start->parent)
        json_object_set_new(record, "parent", json_string(start->parent));
    json_array_append_new(json_object_get(record, "stints"),
                          json_pack("{s:s?, s:s, s:i, s:s, s:i, s:i, s:i, s:s, s:s, s:f, s:I}",
                                    "job", start->job[0] ? start->job : NULL, "host",
                                    machine_name().text, "pid", (int)getpid(), "launcher",
                                    launch_name(cluster->launcher), "nodes", cluster->nodes,
                                    "ranks", cluster->size, "threads", start->threads, "device",
                                    start->device, "processor", start->processor, "started",
                                    clock_date(), "first_step", (json_int_t)start->step + 1));

    if (stints_update(folder, record, (struct stint_progress){start->step, 0}, NULL, STINT_OK,
                      error) < 0) {
        json_decref(record);
        return NULL;
    }
    return record;
}

int stints_update(const struct folder *folder, json_t *record, struct stint_progress progress,
                  const char *ended, enum stint_status status, struct error *error)
{
    json_t *stint = last_stint(record);
    json_t *why = ended ? json_string(ended) : json_null();

    json_object_set_new(stint, "last_step", json_integer(progress.step));
    json_object_set_new(stint, "updated", json_real(clock_date()));
    json_object_set_new(stint, "data_wait", json_real(progress.data_wait));
    /* A message may quote a file name that is not UTF-8. */
    json_object_set_new(stint, "ended", why ? why : json_string("failed"));
    json_object_set_new(stint, "status", ended ? json_integer(status) : json_null());
    return json_file_write(folder_file(folder, FOLDER_STINTS).text, record, error);
}

int stints_confirm_finished(const struct folder *folder, int64_t steps, struct error *error)
{
    json_t *record = read_record(folder, error);
    const json_t *stint = last_stint(record);
    const json_t *status = json_object_get(stint, "status");
    const struct stint_progress progress = {steps,
                                            json_number_value(json_object_get(stint, "data_wait"))};
    int result = record ? 0 : -1;

    /* A stint that would have made the run longer may have ended without a checkpoint. */
    json_object_set_new(record, "steps", json_integer(steps));
    if (stint && (!json_is_integer(status) || json_integer_value(status) != STINT_OK))
        result = stints_update(folder, record, progress, "finished", STINT_OK, error);
    json_decref(record);
    return result;
}

static bool is_running(const json_t *stint, bool claimed)
{
    const char *host = json_string_value(json_object_get(stint, "host"));
    const double silence = clock_date() - json_number_value(json_object_get(stint, "updated"));

    if (!stint || has_ended(stint))
        return false;
    return claimed || (host && strcmp(host, machine_name().text) != 0 && silence < SILENCE_SECONDS);
}

static const char *state_after(const json_t *stint, const struct checkpoint_header *last,
                               int64_t steps)
{
    const json_t *status = json_object_get(stint, "status");

    if (!stint)
        return "stopped";
    if (!json_is_integer(status))
        return "failed";

    switch (json_integer_value(status)) {
    case STINT_OK:
        return last->step >= steps ? "finished" : "stopped";
    case STINT_CONTINUE:
    case STINT_STOPPED:
    case STINT_INTERRUPTED:
        return "stopped";
    default:
        return "failed";
    }
}

json_t *stints_status(const struct folder *folder, struct error *error)
{
    const struct path last_path = folder_file(folder, FOLDER_LAST);
    struct checkpoint_header last = {0};

    if (!folder_holds_run(folder)) {
        error_describe(error, STINT_BAD_INPUT, "%s %s; name the folder that run.dir named",
                       folder->path.text,
                       file_exists(folder->path.text) ? "holds no run" : "does not exist");
        return NULL;
    }

    /* Asked on both sides of the reading, so that a stint that begins or ends is not taken for
     * killed. */
    bool claimed = folder_is_claimed(folder);
    json_t *record = read_record(folder, error);
    claimed = claimed || folder_is_claimed(folder);
    if (!record)
        return NULL;
    if (file_exists(last_path.text) && checkpoint_read_header(last_path.text, &last, error) < 0)
        log_warning("%s", error->message);

    json_t *stint = last_stint(record);
    const bool running = is_running(stint, claimed);
    if (stint && !running && !has_ended(stint))
        note_killed(stint, last.step);

    const json_int_t steps = json_integer_value(json_object_get(record, "steps"));
    const json_int_t reached =
        running ? json_integer_value(json_object_get(stint, "last_step")) : 0;
    json_t *best = !best_exists(&last.best)
                       ? NULL
                       : json_pack("{s:s, s:f, s:I}", "metric", last.best.metric, "score",
                                   last.best.score, "step", (json_int_t)last.best.step);

    /* A stint holds the folder for a while before it enters itself in the record. */
    json_t *status = json_pack(
        "{s:s, s:I, s:I, s:I, s:s?, s:o?, s:O?, s:O}", "state",
        running || claimed ? "running" : state_after(stint, &last, steps), "step",
        MAX_OF(reached, (json_int_t)last.step), "steps", steps, "checkpoint_step",
        (json_int_t)last.step, "digest", last.digest[0] ? last.digest : NULL, "best", best,
        "parent", json_object_get(record, "parent"), "stints", json_object_get(record, "stints"));

    json_decref(record);
    if (!status)
        error_describe(error, STINT_FAILED, "out of memory");
    return status;
}
