/* Tries a checkpoint's write again and again, for as long as checkpoint.retry_seconds allows. */
#ifndef STINT_TRAIN_CHECKPOINTING_RETRY_H
#define STINT_TRAIN_CHECKPOINTING_RETRY_H

#include "base/error.h"

/* It gives up at once if another stint has taken over the `folder`. After a failed sync nothing of
 * a file can be trusted, so each try must begin anew. */
int retry_write(int (*write)(void *context, struct error *error), void *context, const char *folder,
                double seconds, struct error *error);

#endif
