/* A small font of dots, for labels in pictures. It has ASCII alone. */
#ifndef STINT_TRACK_FONT_H
#define STINT_TRACK_FONT_H

#include <stdbool.h>

enum {
    FONT_WIDTH = 5,
    FONT_HEIGHT = 8
};

/* Any character that the font lacks is a question mark. */
bool font_has_dot(unsigned char character, int row, int column);

#endif
