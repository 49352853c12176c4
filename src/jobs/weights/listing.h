/* Lists of tensors' names for a note, each on one line of bounded length. */
#ifndef STINT_JOBS_WEIGHTS_LISTING_H
#define STINT_JOBS_WEIGHTS_LISTING_H

#include <jansson.h>

/* The heading and then the names, which are a JSON list, or "nothing". Of many names it gives only
 * their modules, as "layer1.*". `task` may be NULL. The caller releases the JSON string. */
json_t *listing_line(const char *task, const char *heading, const json_t *names);

#endif
