/* Parquet, which stint does not read: it says how to convert such a file. */
#ifndef STINT_DATA_PACK_PARQUET_H
#define STINT_DATA_PACK_PARQUET_H

#include "base/error.h"

#include <stdbool.h>

bool parquet_recognise(const char *path);

/* Fills the error, whose last line is a command that writes the table as CSV. */
void parquet_refuse(const char *path, struct error *error);

#endif
