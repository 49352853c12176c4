#include "model/imported/formula.h"

int formula(struct importer *importer, const char *text, const int *values)
{
    const int result = graph_formula(importer->graph, text, values);

    shape_of(importer, result);
    return result;
}

int count_up(struct importer *importer, int64_t count, int rank)
{
    if (count > MAX_EXACT_INTEGER)
        import_refuse(importer, "whole numbers past the limit of 2^24");
    return graph_count_up(importer->graph, count, rank);
}
