/* TensorBoard's events. Each function adds whole records to a wire. Dates are seconds since 1970.
 */
#ifndef STINT_TRACK_TENSORBOARD_EVENTS_H
#define STINT_TRACK_TENSORBOARD_EVENTS_H

#include "base/json.h"
#include "track/grid.h"
#include "track/tensorboard/wire.h"

#define EVENTS_HPARAMS_START "_hparams_/session_start_info"
#define EVENTS_HPARAMS_END "_hparams_/session_end_info"

struct moment {
    int64_t step;
    double date;
};

/* What a file begins with. A reader forgets whatever it has read of the step and of later ones. */
void events_add_start(struct wire *wire, struct moment moment);

void events_add_scalar(struct wire *wire, struct moment moment, const char *tag, double value);
void events_add_grid(struct wire *wire, struct moment moment, const char *tag,
                     const struct grid *grid);

/* It is shown as it is, and never taken for Markdown or HTML. */
void events_add_text(struct wire *wire, struct moment moment, const char *tag, const char *text);

/* `settings` is an object of texts. */
void events_add_hparams(struct wire *wire, double date, json_t *settings);
void events_add_outcome(struct wire *wire, struct moment moment, bool success);

/* Of a record's message. An event without a value has no tag, and only one of text has text. */
int64_t events_step(struct wire_span event);
struct wire_span events_tag(struct wire_span event);
struct wire_span events_text(struct wire_span event);

#endif
