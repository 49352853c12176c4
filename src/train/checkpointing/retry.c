#include "train/checkpointing/retry.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/sizes.h"
#include "base/text.h"
#include "cluster/watchdog.h"

#define FIRST_RETRY_SECONDS 0.05
#define LONGEST_RETRY_SECONDS 10.0

static void pause_for(double seconds)
{
    const double end = clock_seconds() + seconds;

    while (clock_seconds() < end) {
        watchdog_progress();
        clock_sleep(FIRST_RETRY_SECONDS);
    }
}

int retry_write(int (*write)(void *context, struct error *error), void *context, const char *folder,
                double seconds, struct error *error)
{
    double waited = 0;

    while (write(context, error) < 0) {
        const double wait = MIN_OF(MAX_OF(waited, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS);

        if (file_is_fenced_off(folder))
            return -1;
        if (waited >= seconds) {
            error->status = STINT_FAILED;
            error_append(error,
                         "; the earlier checkpoints are kept, so free some space or mend the "
                         "file system, and then continue the run");
            return -1;
        }

        if (waited == 0)
            log_warning("%s; trying again for %s", error->message, text_duration(seconds).text);
        pause_for(MIN_OF(wait, seconds - waited));
        waited += wait;
    }
    return 0;
}
