/* Lists of tensors' names for a note, each on one line of bounded length. */
#ifndef STINT_JOBS_WEIGHTS_LISTING_H
#define STINT_JOBS_WEIGHTS_LISTING_H

#include <jansson.h>

/* Notes the heading and the names, which are a JSON list, or "nothing". Of many names it gives only
 * their modules, as "layer1.*". `task` may be NULL. */
void listing_note(const char *task, const char *heading, const json_t *names);

#endif
