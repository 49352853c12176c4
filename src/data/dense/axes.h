/* The axes of a stored array, as users name them by letters. */
#ifndef STINT_DATA_DENSE_AXES_H
#define STINT_DATA_DENSE_AXES_H

#include "base/text.h"

/* The three of space are neighbours, in the order of a sample's sides. L is another name for W. */
enum axis {
    AXIS_N,
    AXIS_T,
    AXIS_D,
    AXIS_H,
    AXIS_W,
    AXIS_C,
    AXIS_COUNT
};

#define AXIS_BIT(name) (1U << AXIS_##name)
#define AXES_OF_SPACE (AXIS_BIT(D) | AXIS_BIT(H) | AXIS_BIT(W))

struct axes {
    int rank;
    enum axis order[AXIS_COUNT];
};

/* The message begins with the letters. */
int axes_parse(struct axes *axes, const char *letters, struct error *error);

struct phrase axes_text(const struct axes *axes);

/* Where the axis is stored, or -1. */
int axes_find(const struct axes *axes, enum axis axis);

unsigned axes_bits(const struct axes *axes);

/* Those among `bits`, in their order. */
struct axes axes_keep(const struct axes *axes, unsigned bits);

/* With that axis at the end, unless it has it. */
struct axes axes_with(struct axes axes, enum axis axis);

#endif
