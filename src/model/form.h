/* What a model needs to know about its data: the form of one sample as the loader delivers it. */
#ifndef STINT_MODEL_FORM_H
#define STINT_MODEL_FORM_H

#include "backend/element.h"
#include "stint.h"

enum target_kind {
    TARGET_CLASS,       /* one int32, from 0 */
    TARGET_SOFT,        /* `outputs` floats: each class's probability */
    TARGET_MULTI_LABEL, /* `outputs` floats from 0 to 1 */
    TARGET_REAL         /* `outputs` floats */
};

/* An input is H,W,C. A row of a table is 1,1,columns. */
struct sample_form {
    int height;
    int width;
    int channels;
    enum element element; /* ELEMENT_U8 or ELEMENT_F32 */
    enum target_kind target;
    int outputs; /* classes, labels or values */
};

/* Between those kinds and the ones that stint.h tells apart. */
static inline enum target_kind form_target_from(enum stint_targets targets)
{
    if (targets == STINT_CLASSES)
        return TARGET_CLASS;
    return targets == STINT_LABELS ? TARGET_MULTI_LABEL : TARGET_REAL;
}

static inline enum stint_targets form_public_targets(const struct sample_form *form)
{
    if (form->target == TARGET_REAL)
        return STINT_VALUES;
    return form->target == TARGET_MULTI_LABEL ? STINT_LABELS : STINT_CLASSES;
}

static inline size_t form_input_bytes(const struct sample_form *form)
{
    return (size_t)form->height * (size_t)form->width * (size_t)form->channels *
           element_bytes(form->element);
}

/* What PyTorch's users divide an input by before they standardise it. */
static inline int form_input_scale(const struct sample_form *form)
{
    return form->element == ELEMENT_U8 ? 255 : 1;
}

static inline size_t form_target_bytes(const struct sample_form *form)
{
    return form->target == TARGET_CLASS ? 4 : 4 * (size_t)form->outputs;
}

#endif
