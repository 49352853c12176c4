/* What the tests' own `stint`, tests/with_parts, registers. It knows stint.h alone. */
#ifndef STINT_TESTS_LIBRARY_PARTS_H
#define STINT_TESTS_LIBRARY_PARTS_H

#include <stint.h>

/* Each is true if all went well. */
bool register_layers(void);
bool register_scores(void);
bool register_sources(void);
bool register_hooks(void);

#define OPTIONS(...) ((const struct stint_option[]){__VA_ARGS__, {0}})

/* Fails if the variable FAULT names this place, and FAULT_RANK is this rank or not set. */
enum stint_status fault_at(const char *place);

#endif
