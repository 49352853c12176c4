#include "data/dense/axes.h"

#include <ctype.h>
#include <string.h>

static const char letters_in_order[] = "NTDHWC";

static bool has_whole_space(unsigned bits, bool has_length)
{
    const unsigned space = bits & AXES_OF_SPACE;

    return space == 0 || space == AXIS_BIT(W) ||
           (!has_length && (space | AXIS_BIT(D)) == AXES_OF_SPACE);
}

int axes_parse(struct axes *axes, const char *letters, struct error *error)
{
    *axes = (struct axes){0};
    for (const char *at = letters; *at; at++) {
        const int letter = toupper((unsigned char)*at);
        const char *found = strchr(letters_in_order, letter == 'L' ? 'W' : letter);

        if (!found)
            return error_input(error,
                               "'%.40s' is not made of N (sample), T (time), C (channel), D "
                               "(depth), H (height), W (width) and L (length); write it as NDHW or "
                               "NLC",
                               letters);

        const enum axis axis = (enum axis)(found - letters_in_order);
        if (axes_find(axes, axis) >= 0)
            return error_input(error, "'%.40s' names an axis twice; give each its own letter",
                               letters);
        axes->order[axes->rank++] = axis;
    }
    if (!has_whole_space(axes_bits(axes), strpbrk(letters, "Ll") != NULL))
        return error_input(error,
                           "'%.40s' has no usual axes of space; use L for one, H and W for two, "
                           "and D, H and W for three",
                           letters);
    return 0;
}

struct phrase axes_text(const struct axes *axes)
{
    const bool is_signal = axes_find(axes, AXIS_H) < 0;
    struct phrase phrase = {""};

    for (int i = 0; i < axes->rank; i++)
        phrase.text[i] = letters_in_order[axes->order[i]];
    if (is_signal && strchr(phrase.text, 'W'))
        *strchr(phrase.text, 'W') = 'L';
    return phrase;
}

int axes_find(const struct axes *axes, enum axis axis)
{
    for (int i = 0; i < axes->rank; i++) {
        if (axes->order[i] == axis)
            return i;
    }
    return -1;
}

unsigned axes_bits(const struct axes *axes)
{
    unsigned bits = 0;

    for (int i = 0; i < axes->rank; i++)
        bits |= 1U << axes->order[i];
    return bits;
}

struct axes axes_keep(const struct axes *axes, unsigned bits)
{
    struct axes kept = {0};

    for (int i = 0; i < axes->rank; i++) {
        if (bits >> axes->order[i] & 1)
            kept.order[kept.rank++] = axes->order[i];
    }
    return kept;
}

struct axes axes_with(struct axes axes, enum axis axis)
{
    if (axes_find(&axes, axis) < 0)
        axes.order[axes.rank++] = axis;
    return axes;
}
