#include "parts.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum stint_status fault_at(const char *place)
{
    const char *chosen = getenv("FAULT");
    const char *rank = getenv("FAULT_RANK");

    if (!chosen || strcmp(chosen, place) != 0 || (rank && strtol(rank, NULL, 10) != stint_rank()))
        return STINT_OK;
    return stint_fail(STINT_BAD_INPUT, "a fault in %s, 100%% sure", place);
}

int main(int argc, char **argv)
{
    setlocale(LC_NUMERIC, "");
    if (!register_layers() || !register_scores() || !register_sources() || !register_hooks()) {
        fprintf(stderr, "%s\n", stint_error());
        return STINT_FAILED;
    }
    return stint_main(argc, argv);
}
