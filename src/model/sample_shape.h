/* The shape of a sample: its fields, each with a name, an element type and named axes. This is all
 * that a model knows about its data. It holds no pointers, so ranks can send it to each other. */
#ifndef STINT_MODEL_SAMPLE_SHAPE_H
#define STINT_MODEL_SAMPLE_SHAPE_H

#include "backend/view.h"
#include "stint.h"

#include <string.h>

/* A dense, row-major array. Each axis has a letter: D (depth), H (height), W (width), T (tokens) or
 * C (channels), which is last. A signal runs along W. A batch puts N in front of them. */
struct field {
    char name[16];
    enum element element;
    char axes[MAX_RANK + 1];
    struct shape shape; /* of stored pictures, H and W are 0 unless all share them */
};

enum field_index {
    FIELD_INPUT,
    FIELD_TARGET,
    FIELD_COUNT
};

/* A dense target has one of these for each place of the input, and so its axes. It is a class or
 * real values. A class of TARGET_IGNORED, or a NaN, does not count. */
enum target_kind {
    TARGET_CLASS,       /* one int32, from 0 */
    TARGET_SOFT,        /* `outputs` floats: each class's probability */
    TARGET_MULTI_LABEL, /* `outputs` floats from 0 to 1 */
    TARGET_REAL         /* `outputs` floats */
};

enum {
    TARGET_IGNORED = -1
};

struct sample_shape {
    struct field fields[FIELD_COUNT];

    /* What the target's numbers mean. sample_set_target() keeps the field in step with these. */
    enum target_kind target;
    int outputs; /* classes, labels or values */

    bool from_bytes;       /* the input's floats are stored as bytes */
    bool lacks_background; /* a mask's class 0 is not the label 0, so it is a class like the others
                            */
};

/* 1 for an axis that the field does not have. */
static inline int64_t field_extent(const struct field *field, char letter)
{
    for (int axis = 0; axis < field->shape.rank; axis++) {
        if (field->axes[axis] == letter)
            return field->shape.extents[axis];
    }
    return 1;
}

static inline size_t field_bytes(const struct field *field)
{
    return (size_t)shape_count(&field->shape) * element_bytes(field->element);
}

/* `element` is ELEMENT_U8 or ELEMENT_F32. A row of a table is 1, 1, columns. */
static inline void sample_set_input(struct sample_shape *sample, enum element element, int height,
                                    int width, int channels)
{
    sample->fields[FIELD_INPUT] =
        (struct field){"input", element, "HWC", {3, {height, width, channels}}};
}

static inline void sample_set_target(struct sample_shape *sample, enum target_kind kind,
                                     int outputs)
{
    sample->target = kind;
    sample->outputs = outputs;
    sample->fields[FIELD_TARGET] = kind == TARGET_CLASS
                                       ? (struct field){"target", ELEMENT_I32, "", {0}}
                                       : (struct field){"target", ELEMENT_F32, "C", {1, {outputs}}};
}

/* Floats at the places of one to three spatial axes. `sides` are the depth, the height and the
 * width, of which the last `rank` count. */
static inline void sample_set_spatial_input(struct sample_shape *sample, int rank,
                                            const int64_t *sides, int channels)
{
    struct field *field = &sample->fields[FIELD_INPUT];

    *field = (struct field){"input", ELEMENT_F32, "", {rank + 1, {0}}};
    memcpy(field->axes, &"DHWC"[3 - rank], (size_t)rank + 1);
    memcpy(field->shape.extents, sides + 3 - rank, (size_t)rank * sizeof *sides);
    field->shape.extents[rank] = channels;
}

/* The input's axes other than C. Pictures and rows of tables have two. */
static inline int sample_spatial_rank(const struct sample_shape *sample)
{
    return (int)strcspn(sample->fields[FIELD_INPUT].axes, "C");
}

/* Once the input is set. `kind` is TARGET_CLASS or TARGET_REAL. */
static inline void sample_set_dense_target(struct sample_shape *sample, enum target_kind kind,
                                           int outputs)
{
    const struct field *input = &sample->fields[FIELD_INPUT];
    const int rank = sample_spatial_rank(sample);
    struct field *field = &sample->fields[FIELD_TARGET];

    sample->target = kind;
    sample->outputs = outputs;
    *field = (struct field){"target", kind == TARGET_CLASS ? ELEMENT_I32 : ELEMENT_F32, "", {0}};
    memcpy(field->axes, input->axes, (size_t)rank);
    memcpy(field->shape.extents, input->shape.extents, (size_t)rank * sizeof(int64_t));
    field->shape.rank = rank + (kind != TARGET_CLASS);
    if (kind != TARGET_CLASS) {
        field->axes[rank] = 'C';
        field->shape.extents[rank] = outputs;
    }
}

static inline bool sample_is_dense(const struct sample_shape *sample)
{
    return strcspn(sample->fields[FIELD_TARGET].axes, "C") > 0;
}

static inline bool sample_has_one_class(const struct sample_shape *sample)
{
    return sample->target == TARGET_CLASS && !sample_is_dense(sample);
}

/* Masks or fields: a target at each place of one to three axes of space. */
static inline bool sample_has_spatial_target(const struct sample_shape *sample)
{
    return strchr(sample->fields[FIELD_TARGET].axes, 'W') != NULL;
}

/* A window of `context` token ids. The target at each place is the id that follows. */
static inline void sample_set_tokens(struct sample_shape *sample, int context, int vocabulary)
{
    sample->fields[FIELD_INPUT] = (struct field){"input", ELEMENT_I32, "T", {1, {context}}};
    sample_set_dense_target(sample, TARGET_CLASS, vocabulary);
}

static inline bool sample_has_tokens(const struct sample_shape *sample)
{
    return sample->fields[FIELD_INPUT].axes[0] == 'T';
}

static inline int sample_context(const struct sample_shape *sample)
{
    return (int)field_extent(&sample->fields[FIELD_INPUT], 'T');
}

/* All its axes but C, multiplied. A model has `outputs` outputs at each place of the target. */
static inline int64_t field_places(const struct field *field)
{
    return shape_span(&field->shape, 0, (int)strcspn(field->axes, "C"));
}

static inline struct sample_shape sample_shape_make(int height, int width, int channels,
                                                    enum element element, enum target_kind target,
                                                    int outputs)
{
    struct sample_shape sample = {.from_bytes = false};

    sample_set_input(&sample, element, height, width, channels);
    sample_set_target(&sample, target, outputs);
    return sample;
}

/* These five are the input's. */
static inline int sample_depth(const struct sample_shape *sample)
{
    return (int)field_extent(&sample->fields[FIELD_INPUT], 'D');
}

static inline int sample_height(const struct sample_shape *sample)
{
    return (int)field_extent(&sample->fields[FIELD_INPUT], 'H');
}

static inline int sample_width(const struct sample_shape *sample)
{
    return (int)field_extent(&sample->fields[FIELD_INPUT], 'W');
}

static inline int sample_channels(const struct sample_shape *sample)
{
    return (int)field_extent(&sample->fields[FIELD_INPUT], 'C');
}

static inline enum element sample_element(const struct sample_shape *sample)
{
    return sample->fields[FIELD_INPUT].element;
}

static inline size_t sample_input_bytes(const struct sample_shape *sample)
{
    return field_bytes(&sample->fields[FIELD_INPUT]);
}

static inline size_t sample_target_bytes(const struct sample_shape *sample)
{
    return field_bytes(&sample->fields[FIELD_TARGET]);
}

/* What PyTorch's users divide an input by before they standardise it. */
static inline int sample_input_scale(const struct sample_shape *sample)
{
    return sample_element(sample) == ELEMENT_U8 || sample->from_bytes ? 255 : 1;
}

/* Between the kinds of target and the ones that stint.h tells apart. */
static inline enum target_kind target_kind_from_public(enum stint_targets targets)
{
    if (targets == STINT_CLASSES)
        return TARGET_CLASS;
    return targets == STINT_LABELS ? TARGET_MULTI_LABEL : TARGET_REAL;
}

static inline enum stint_targets sample_public_targets(const struct sample_shape *sample)
{
    if (sample->target == TARGET_REAL)
        return STINT_VALUES;
    return sample->target == TARGET_MULTI_LABEL ? STINT_LABELS : STINT_CLASSES;
}

#endif
