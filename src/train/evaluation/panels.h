/* The picture of a mask or a field among the sample predictions: input, truth and prediction side
 * by side. A volume shows its middle slice, and a signal three curves. */
#ifndef STINT_TRAIN_EVALUATION_PANELS_H
#define STINT_TRAIN_EVALUATION_PANELS_H

#include "data/data.h"
#include "store/run/samples.h"

/* Of one patch, as the loader and the model give them. */
struct shown_patch {
    const struct sample_shape *shape;
    const float *input;
    const void *target;
    const float *outputs;
};

/* Gives the sheet the size of its pictures. */
void panels_size(struct sample_sheet *sheet, const struct sample_shape *shape);

void panels_draw(const struct sample_sheet *sheet, const struct shown_patch *patch,
                 uint8_t *pixels);

/* "Dice 0.873" or "RMSE 0.0512", of that patch. The caller frees it. */
char *panels_caption(const struct shown_patch *patch, const struct data_statistics *statistics,
                     struct error *error);

#endif
