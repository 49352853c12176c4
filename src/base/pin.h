/* Pins: a CPU for each of some threads, among those that the process may use. */
#ifndef STINT_BASE_PIN_H
#define STINT_BASE_PIN_H

#include "base/error.h"

struct pins;

/* Each core gets one thread before any gets a second. The first `skipped` places in that order are
 * left to other processes, and the order begins again where there are too few. */
struct pins *pins_create(int skipped, struct error *error);
void pins_destroy(struct pins *pins);

/* Keep the calling thread on the CPU of that number of thread, and free it. With NULL, or where the
 * system refuses, they do nothing. */
void pins_hold(const struct pins *pins, int thread);
void pins_let_go(const struct pins *pins);

#endif
