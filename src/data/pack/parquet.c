#include "data/pack/parquet.h"

#include "base/shell.h"
#include "data/pack/stream.h"

#include <stdlib.h>
#include <string.h>

/* The paths are arguments, so that no name is read as Python. Mode x replaces no file. */
#define CONVERSION                                                                                 \
    "python -c 'import pandas, sys; "                                                              \
    "pandas.read_parquet(sys.argv[1]).to_csv(sys.argv[1] + \".csv\", index=False, mode=\"x\")'"

bool parquet_recognise(const char *path)
{
    static const char signature[] = "PAR1\x15";
    char start[sizeof signature] = "";
    struct stream stream = {0};
    struct error ignored;

    if (stream_open(&stream, path, &ignored) == 0)
        stream_read(&stream, start, strlen(signature), &ignored);
    stream_close(&stream);
    return strcmp(start, signature) == 0;
}

void parquet_refuse(const char *path, struct error *error)
{
    char *quoted = NULL;
    size_t size;
    FILE *memory = open_memstream(&quoted, &size);

    if (memory) {
        shell_write_word(memory, path);
        fclose(memory);
    }
    error_describe(error, STINT_BAD_INPUT,
                   "%s is a Parquet file; convert it to %s.csv with this line, which needs pandas "
                   "and pyarrow:\n  " CONVERSION " %s",
                   path, path, quoted ? quoted : "FILE");
    free(quoted);
}
