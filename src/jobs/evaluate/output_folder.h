/* A folder of predicted masks or fields. They look just like true ones, so a hidden mark tells
 * whose they are, and when stint last wrote there. */
#ifndef STINT_JOBS_EVALUATE_OUTPUT_FOLDER_H
#define STINT_JOBS_EVALUATE_OUTPUT_FOLDER_H

#include "base/error.h"

/* Makes it. It refuses one inside `input`, which may be NULL, and one with anything in it but
 * predictions as stint left them. */
int output_folder_begin(const char *folder, const char *input, struct error *error);

/* After the last write of any rank. */
int output_folder_end(const char *folder, struct error *error);

#endif
