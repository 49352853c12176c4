/* One writer for a run's folder, without locks and without comparing the clocks of two hosts.
 *
 * The claim is a folder inside RUN/.claim, with a name that no other stint has. It names its owner,
 * who touches that record every second. All of the owner's writes depend on it (file_fence()),
 * and a successor begins by taking it away, so an owner that was only frozen can write no more. */
#ifndef STINT_STORE_RUN_CLAIM_H
#define STINT_STORE_RUN_CLAIM_H

#include "base/file.h"
#include "cluster/process.h"
#include "config/config.h"

/* It stays, empty, when nobody holds the claim. */
#define CLAIM_FOLDER ".claim"

struct claim;

extern const struct config_key claim_keys[];

/* Claims an existing folder, at most one at a time in a process. Refuses one whose owner shows a
 * sign of life, as bad input. If the owner's death is not certain, it waits out the owner's lease.
 *
 * While it is held, a stop request raises SIGNAL_STOP_REQUEST, and its loss SIGNAL_CLAIM_LOST. */
struct claim *claim_take(const char *folder, const struct config *config, struct error *error);

/* Accepts NULL. */
void claim_release(struct claim *claim);

/* The folder that its fence depends on. */
struct path claim_stage(const struct claim *claim);

/* Where any rank of the owner's may write why the stint ends, if the owner cannot record that. */
struct path claim_reason_path(const struct claim *claim);

/* What was written there in the claim that this one took over, which it owns; or NULL. */
const char *claim_earlier_reason(const struct claim *claim);

/* What is written there in the folder's present claim, to free; or NULL. */
char *claim_find_reason(const char *folder);

/* Whether a living stint holds the folder, from any host and without writing. It may watch for two
 * seconds. */
bool claim_find_owner(const char *folder, struct process *owner);

#endif
