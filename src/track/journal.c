#include "track/journal.h"

#include "base/clock.h"
#include "base/log.h"

enum heard journal_hear(void *context, const struct event *event, struct error *error)
{
    struct journal *journal = context;
    const struct stint_progress progress = {event->step, event->times->seconds[PHASE_DATA]};
    const double now = clock_seconds();

    if (event->kind == EVENT_START) {
        job_note_start(journal->job, journal->folder->path.text, event->step);
        return HEARD_GO_ON;
    }
    if (event->kind == EVENT_CHECKPOINT)
        job_note_checkpoint(journal->job, event->step);

    const bool recent =
        journal->written_at > 0 && now - journal->written_at < STINTS_HEARTBEAT_SECONDS;
    if (event->kind != EVENT_END && recent)
        return HEARD_GO_ON;

    journal->written_at = now;
    if (stints_update(journal->folder, journal->record, progress, event->reason, event->status,
                      error) < 0 &&
        !journal->warned) {
        log_warning("%s; 'stint status' will be out of date", error->message);
        journal->warned = true;
    }
    return HEARD_GO_ON;
}
