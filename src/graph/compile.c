#include "graph/compile.h"

int graph_compile(struct graph *graph, struct compile_options options, struct lowered *lowered)
{
    *lowered = (struct lowered){0};
    pass_remove_dead(graph);
    pass_prune_tokens(graph);
    pass_fuse(graph);
    pass_differentiate(graph, options.differentiates);
    pass_remove_dead(graph);
    if (graph->for_gpu)
        pass_join_epilogues(graph);
    pass_chain(graph);
    if (options.recomputes != RECOMPUTE_NOTHING) {
        pass_recompute(graph, options.recomputes);
        pass_remove_dead(graph);
    }
    if (graph->for_gpu)
        pass_mask_relus(graph);
    pass_lower(graph, options.seed, lowered);
    pass_plan_memory(graph, lowered);
    return graph->failed ? -1 : 0;
}
