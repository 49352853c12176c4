#include "store/run/claim.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/signals.h"
#include "cluster/watchdog.h"
#include "store/run/stop_request.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define RECORD "owner.json"
#define REASON "ended.txt"

/* Begins the name of a claim on its way in or out. */
#define TRANSIT CLAIM_FOLDER "-"

#define LONGEST_BEAT_SECONDS 1.0
#define LOOK_SECONDS 0.05

/* Open MPI's ranks outlive a killed launcher by one or two seconds. */
#define ORPHAN_SECONDS 5

/* Slurm does not work across clocks that are further apart. Only reports rest on it. */
#define SKEW_SECONDS 600

const struct config_key claim_keys[] = {
    {.name = "run.lease_seconds",
     .type = CONFIG_REAL,
     .traits = CONFIG_FREE,
     .fallback = "30",
     .least = 1,
     .most = 3600,
     .help =
         "If a stint shows no sign of life for this long, another may take over the run's folder."},
    {0},
};

struct claim {
    struct path folder;
    struct path stage; /* the claim's own folder */
    struct path record;
    char name[32];
    double lease_seconds;
    char *earlier_reason;
    pthread_t keeper;
    int released; /* an eventfd */
};

/* One look at a claim. */
struct sighting {
    struct path stage;
    bool named; /* its record can be read, and says the following */
    struct process owner;
    double lease_seconds;
    double beat_date; /* on the file system's clock */
};

/* Network file systems show a file's present date only to those who open it. */
static void read_record(struct sighting *sighting, const char *path)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;

    if (descriptor < 0)
        return;

    json_t *record = json_loadfd(descriptor, 0, NULL);
    sighting->named = process_from_json(&sighting->owner, record);
    sighting->lease_seconds = json_number_value(json_object_get(record, "lease_seconds"));
    if (fstat(descriptor, &status) == 0)
        sighting->beat_date = (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec * 1e-9;

    json_decref(record);
    close(descriptor);
}

/* False if the folder is not claimed. */
static bool look(const char *folder, struct sighting *sighting)
{
    const struct dirent *entry = NULL;
    struct error ignored;
    struct path path;
    DIR *listing =
        path_format(&path, &ignored, "%s/" CLAIM_FOLDER, folder) == 0 ? opendir(path.text) : NULL;

    *sighting = (struct sighting){0};
    if (!listing)
        return false;

    do
        entry = readdir(listing);
    while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));

    if (entry && path_format(&sighting->stage, &ignored, "%s/%s", path.text, entry->d_name) == 0 &&
        path_format(&path, &ignored, "%s/" RECORD, sighting->stage.text) == 0)
        read_record(sighting, path.text);
    closedir(listing);
    return sighting->stage.text[0];
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    remove(path);
    return 0;
}

static void remove_tree(const char *path)
{
    nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

/* The name is that one claim's, so this cannot hit a later one. The claim is removed as well as
 * renamed, for a client of a network file system that still knows it by its old name. */
static int evict(const char *folder, const char *stage, struct error *error)
{
    struct path away;

    if (path_format(&away, error, "%s/" TRANSIT "%s", folder, path_name(stage)) < 0)
        return -1;
    if (rename(stage, away.text) != 0 && errno != ENOENT && errno != ESTALE)
        return error_failure(error, "cannot take over the claim %s: %m", stage);
    remove_tree(away.text);
    return 0;
}

static struct path reason_path(const struct path *stage)
{
    struct path path;

    snprintf(path.text, sizeof path.text, "%.*s/" REASON, PATH_MAX - 32, stage->text);
    return path;
}

static char *read_reason(const struct sighting *sighting)
{
    struct error ignored;
    char *reason = file_read(reason_path(&sighting->stage).text, 4096, NULL, &ignored);

    /* A full disk leaves it empty. */
    if (reason && reason[0])
        return reason;
    free(reason);
    return NULL;
}

static int take_over(struct claim *claim, const struct sighting *sighting, struct error *error)
{
    free(claim->earlier_reason);
    claim->earlier_reason = read_reason(sighting);
    return evict(claim->folder.text, sighting->stage.text, error);
}

/* Removes what stints have left that were killed while they came or went. */
static void sweep(const char *folder)
{
    DIR *listing = opendir(folder);
    struct error ignored;
    struct path path;

    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (text_starts_with(entry->d_name, TRANSIT) &&
            path_format(&path, &ignored, "%s/%s", folder, entry->d_name) == 0)
            remove_tree(path.text);
    }
    closedir(listing);
}

/* Not synced: after a power cut it has no owner to name. Returns an errno. */
static int write_record(const struct claim *claim, const char *path)
{
    const struct process self = process_self();
    json_t *record = process_to_json(&self);

    errno = EINVAL;
    json_object_set_new(record, "lease_seconds", json_real(claim->lease_seconds));
    const int cause = record && json_dump_file(record, path, JSON_INDENT(2)) == 0 ? 0 : errno;

    json_decref(record);
    return cause;
}

/* A folder can be renamed onto another only while that is empty, so one contender wins. Returns 1
 * for the winner and 0 for the others. */
static int contend(const struct claim *claim, struct error *error)
{
    const struct path place = path_folder(claim->stage.text);
    struct path outer, inner, record;

    if (path_format(&outer, error, "%s/" TRANSIT "%s", claim->folder.text, claim->name) < 0 ||
        path_format(&inner, error, "%s/%s", outer.text, claim->name) < 0 ||
        path_format(&record, error, "%s/" RECORD, inner.text) < 0)
        return -1;
    if (mkdir(outer.text, 0777) != 0)
        return error_set(error, errno == EACCES || errno == EROFS ? STINT_BAD_INPUT : STINT_FAILED,
                         "cannot write in %s: %m; check run.dir", claim->folder.text);

    int cause = mkdir(inner.text, 0777) == 0 ? write_record(claim, record.text) : errno;
    if (cause == 0 && rename(outer.text, place.text) != 0)
        cause = errno;
    remove_tree(outer.text);

    /* NFS may report the failure of a rename that it has carried out. */
    if (file_exists(claim->record.text))
        return 1;
    /* ENOENT: the winner has swept. */
    if (cause == 0 || cause == ENOTEMPTY || cause == EEXIST || cause == ENOENT)
        return 0;
    return error_failure(error, "cannot claim %s: %s", claim->folder.text, strerror(cause));
}

static struct path name_owner(const struct sighting *sighting)
{
    const struct process *owner = &sighting->owner;
    struct path name = {"an unknown process"};

    if (sighting->named)
        snprintf(name.text, sizeof name.text, "process %d on %s%s%s", owner->pid, owner->host,
                 owner->job[0] ? ", of job " : "", owner->job);
    return name;
}

static bool is_dead(const struct sighting *sighting)
{
    return sighting->named && process_is_dead(&sighting->owner);
}

/* Returns 0 once that claim is gone, by its owner's doing or by force. */
static int outlast(struct claim *claim, const struct sighting *first, struct error *error)
{
    const char *folder = claim->folder.text;
    const double lease = first->named ? first->lease_seconds : claim->lease_seconds;
    const bool may_be_orphan = first->owner.under_mpirun && process_is_local(&first->owner);

    if (is_dead(first) || process_job_has_ended(&first->owner))
        return take_over(claim, first, error);

    const double start = clock_seconds();
    for (bool told = false;; clock_sleep(LOOK_SECONDS)) {
        const double waited = clock_seconds() - start;
        struct sighting now;

        if (!look(folder, &now) || strcmp(now.stage.text, first->stage.text) != 0)
            return 0;

        const bool alive = now.beat_date != first->beat_date;
        if (is_dead(&now) || (!alive && waited >= lease))
            return take_over(claim, first, error);
        if (alive && (!may_be_orphan || waited >= ORPHAN_SECONDS))
            return error_input(error,
                               "%s is in use by another stint: %.400s; wait for it, end it with "
                               "'stint stop', or give this run another run.dir",
                               folder, name_owner(first).text);
        if (signals_received())
            return error_set(error, signals_status(signals_received()),
                             "stopped while waiting for %s", folder);

        if (!told && !alive && waited > 3 * LONGEST_BEAT_SECONDS) {
            log_note("%s was claimed by %.400s, which shows no sign of life; taking over in %s",
                     folder, name_owner(first).text, text_duration(lease - waited).text);
            told = true;
        }
        watchdog_progress();
    }
}

static int acquire(struct claim *claim, struct error *error)
{
    struct sighting sighting;
    int won;

    while ((won = contend(claim, error)) == 0) {
        if (look(claim->folder.text, &sighting)) {
            if (outlast(claim, &sighting, error) < 0)
                return -1;
            continue;
        }

        /* Some file systems do not rename onto even an empty folder. */
        rmdir(path_folder(claim->stage.text).text);
        clock_sleep(LOOK_SECONDS);
    }
    return won < 0 ? -1 : 0;
}

static void *keep(void *context)
{
    struct claim *claim = context;
    const double beat = fmin(LONGEST_BEAT_SECONDS, claim->lease_seconds / 5);
    struct pollfd released = {.fd = claim->released, .events = POLLIN};

    for (;;) {
        if (poll(&released, 1, (int)ceil(beat * 1000)) > 0)
            return NULL;

        if (utimensat(AT_FDCWD, claim->record.text, NULL, 0) != 0 &&
            (errno == ENOENT || errno == ESTALE))
            signals_raise(SIGNAL_CLAIM_LOST);
        else if (stop_request_date(claim->folder.text) > 0)
            signals_raise(SIGNAL_STOP_REQUEST);
    }
}

static int name_claim(struct claim *claim, const char *folder, struct error *error)
{
    uint64_t number;

    if (getentropy(&number, sizeof number) != 0)
        return error_failure(error, "cannot draw a random name: %m");
    snprintf(claim->name, sizeof claim->name, "%016" PRIx64, number);

    if (path_format(&claim->folder, error, "%s", folder) < 0 ||
        path_format(&claim->stage, error, "%s/" CLAIM_FOLDER "/%s", folder, claim->name) < 0)
        return -1;
    return path_format(&claim->record, error, "%s/" RECORD, claim->stage.text);
}

struct claim *claim_take(const char *folder, const struct config *config, struct error *error)
{
    struct claim *claim = memory_allocate(1, sizeof *claim, error);

    if (!claim)
        return NULL;

    claim->lease_seconds = config_real(config, "run.lease_seconds");
    claim->released = eventfd(0, EFD_CLOEXEC);
    if (claim->released < 0) {
        error_describe(error, STINT_FAILED, "cannot make an eventfd: %m");
        goto failed;
    }
    if (name_claim(claim, folder, error) < 0 || acquire(claim, error) < 0)
        goto failed;

    sweep(folder);
    stop_request_review(folder);
    errno = pthread_create(&claim->keeper, NULL, keep, claim);
    if (errno != 0) {
        error_describe(error, STINT_FAILED, "cannot start a thread: %m");
        goto failed;
    }
    file_fence(folder, claim->stage.text);
    return claim;

failed:
    if (claim->released >= 0)
        close(claim->released);
    free(claim->earlier_reason);
    free(claim);
    return NULL;
}

void claim_release(struct claim *claim)
{
    struct error ignored;

    if (!claim)
        return;

    eventfd_write(claim->released, 1);
    pthread_join(claim->keeper, NULL);
    close(claim->released);
    signals_lower(SIGNAL_CLAIM_LOST | SIGNAL_STOP_REQUEST);

    file_fence(NULL, NULL);
    evict(claim->folder.text, claim->stage.text, &ignored);
    free(claim->earlier_reason);
    free(claim);
}

struct path claim_stage(const struct claim *claim)
{
    return claim->stage;
}

struct path claim_reason_path(const struct claim *claim)
{
    return reason_path(&claim->stage);
}

const char *claim_earlier_reason(const struct claim *claim)
{
    return claim->earlier_reason;
}

char *claim_find_reason(const char *folder)
{
    struct sighting sighting;

    return look(folder, &sighting) ? read_reason(&sighting) : NULL;
}

bool claim_find_owner(const char *folder, struct process *owner)
{
    const double deadline = clock_seconds() + 2 * LONGEST_BEAT_SECONDS;
    struct sighting first;
    struct sighting now;

    if (!look(folder, &first) || !first.named || is_dead(&first))
        return false;
    *owner = first.owner;

    const double age = fabs(clock_date() - first.beat_date);
    if (age < first.lease_seconds || process_is_local(owner))
        return true;

    /* Either the owner is dead, or the two clocks disagree. */
    while (age < first.lease_seconds + SKEW_SECONDS && clock_seconds() < deadline &&
           look(folder, &now)) {
        if (now.beat_date != first.beat_date)
            return true;
        clock_sleep(LOOK_SECONDS);
    }
    return false;
}
