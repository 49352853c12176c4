/* What `stint stop` leaves in a run's folder, until a stint has heeded it or the user has started
 * the run again. */
#ifndef STINT_STORE_STOP_REQUEST_H
#define STINT_STORE_STOP_REQUEST_H

#include "base/error.h"

int stop_request_make(const char *folder, struct error *error);

/* When it was made, in seconds since 1970; 0 if there is none. */
double stop_request_date(const char *folder);

/* For a stint that has just claimed the folder, and found a request of `earlier_date` before that.
 * Such a request binds a job that was waiting in the queue, and any other start withdraws it. One
 * that stands raises SIGNAL_STOP_REQUEST. */
void stop_request_review(const char *folder, double earlier_date);

/* At the end of a stint that holds the claim. The request stays if another stint may follow. */
void stop_request_settle(const char *folder, enum stint_status status);

#endif
