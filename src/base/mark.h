/* Tells stint's own output from a user's file of the same name, before it is replaced. */
#ifndef STINT_BASE_MARK_H
#define STINT_BASE_MARK_H

#include <stdbool.h>

/* Whether `path` is a plain file with this text in its first 16 kB, however the rest looks. */
bool mark_is_in(const char *path, const char *mark);

#endif
