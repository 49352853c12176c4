/* Tells where float32 would lose a column's signal: in values that lie close together and far from
 * zero, such as timestamps or coordinates. */
#ifndef STINT_DATA_PACK_SPREAD_H
#define STINT_DATA_PACK_SPREAD_H

#include <math.h>
#include <stdbool.h>

/* Of one column. Starts as zeros. */
struct spread {
    bool has_values;
    bool is_rounded; /* by float32 */
    double least;
    double most;
};

static inline void spread_add(struct spread *spread, double value)
{
    spread->least = spread->has_values && spread->least < value ? spread->least : value;
    spread->most = spread->has_values && spread->most > value ? spread->most : value;
    spread->is_rounded |= (float)value != value;
    spread->has_values = true;
}

/* Whether float32 has at least 8,192 levels from the least to the most. No further value ends that.
 */
static inline bool spread_is_wide(const struct spread *spread)
{
    return 1024 * (spread->most - spread->least) >= fmax(-spread->least, spread->most);
}

static inline bool spread_needs_doubles(const struct spread *spread)
{
    return spread->is_rounded && spread->most > spread->least && !spread_is_wide(spread);
}

#endif
