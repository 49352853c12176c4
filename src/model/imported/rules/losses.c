/* The losses that a model may compute itself, all in fp32. */
#include "model/imported/rules/blocks.h"

enum reduction {
    REDUCTION_NONE,
    REDUCTION_MEAN,
    REDUCTION_SUM
};

static int total(struct importer *importer, int value)
{
    return graph_reshape(importer->graph,
                         sum_over(importer, value, axes_from(0, rank_of(importer, value))),
                         (struct shape){0});
}

/* A mean divides by the sum of `weights`, or without them by the count. A slot of tokens of which
 * none counts has a mean of 0. */
static int reduced(struct importer *importer, int losses, int weights)
{
    const int64_t reduction = integer_argument(importer, "reduction", REDUCTION_MEAN);
    const struct shape shape = shape_of(importer, losses);

    if (reduction == REDUCTION_NONE)
        return losses;
    return COMPUTE(importer->token_loss->targets ? "a / where(b, b, 1)" : "a / b",
                   total(importer, losses),
                   reduction == REDUCTION_SUM ? NUMBER(1)
                   : weights                  ? total(importer, weights)
                                              : NUMBER(shape_count(&shape)));
}

static int or_one(struct importer *importer, const char *name)
{
    const int value = value_argument(importer, name);

    return value ? value : NUMBER(1);
}

static int by_element(struct importer *importer)
{
    static const char *const formulas[][2] = {
        {"mse_loss", "(a - b) * (a - b)"},
        {"l1_loss", "abs(a - b)"},
        {"huber_loss", "minimum(abs(a - b), c) * (abs(a - b) - minimum(abs(a - b), c) / 2)"},
        {"smooth_l1_loss",
         "where(abs(a - b) < c, (a - b) * (a - b) / maximum(2 * c, 1e-30), abs(a - b) - c / 2)"},
        {"binary_cross_entropy", "-(b * where(a > 0, log(maximum(a, 1e-37)), -100) + "
                                 "(1 - b) * where(a < 1, log(maximum(1 - a, 1e-37)), -100)) * d"},
        {"binary_cross_entropy_with_logits", "((1 - b) * softplus(a) + b * e * softplus(-a)) * d"},
        {"soft_margin_loss", "softplus(-a * b)"},
    };
    const int values[] = {graph_widen(importer->graph, input_of(importer)),
                          graph_widen(importer->graph, value_argument(importer, "target")),
                          or_one(importer, "delta|beta"), or_one(importer, "weight"),
                          or_one(importer, "pos_weight")};
    const char *text = number_argument(importer, "log_target", 0) != 0
                           ? "exp(b) * (b - a)"
                           : "b * (log(where(equal(b, 0), 1, b)) - a)";

    for (size_t i = 0; i < COUNT_OF(formulas); i++)
        text = is_op(importer, formulas[i][0]) ? formulas[i][1] : text;
    return reduced(importer, formula(importer, text, values), 0);
}

/* A language model's targets are the next tokens already, and are TARGET_IGNORED where they do not
 * count, whatever its ignore_index. */
static int counted(struct importer *importer, int target, int ignored)
{
    const struct graph *graph = importer->graph;
    const int tokens = importer->token_loss->targets;

    if (!tokens)
        return COMPUTE("unequal(a, b)", target, ignored);
    if (graph->values[target].base != tokens ||
        graph_count(graph, target) != graph_count(graph, tokens))
        import_refuse(importer, "targets that the model has shifted or changed; stint gives each "
                                "token's next one, so save the model with the ids alone");
    return COMPUTE("unequal(a, b) * at_most(0, a)", target, ignored);
}

static bool is_plain_cross_entropy(struct importer *importer, int target)
{
    return is_op(importer, "cross_entropy_loss") && !argument(importer, "weight") &&
           view_is_dense(&importer->graph->values[target].view) &&
           integer_argument(importer, "ignore_index", -100) < 0 &&
           number_argument(importer, "label_smoothing", 0) == 0 &&
           integer_argument(importer, "reduction", REDUCTION_MEAN) == REDUCTION_MEAN;
}

static int by_class(struct importer *importer)
{
    const int given = graph_widen(importer->graph, input_of(importer));
    const int x = move_axis(importer, given, rank_of(importer, given) > 1, -1);
    const struct shape shape = shape_of(importer, x);
    const int last = shape.rank - 1;
    const int target = value_argument(importer, "target");
    const int weight =
        graph_broadcast(importer->graph, or_one(importer, "weight"), SHAPE(shape.extents[last]));
    const int ignored = NUMBER(integer_argument(importer, "ignore_index", -100));
    const double smoothing = number_argument(importer, "label_smoothing", 0);
    const int shares[] = {NUMBER(1 - smoothing), NUMBER(smoothing / (double)shape.extents[last])};
    const int logs = is_op(importer, "cross_entropy_loss")
                         ? COMPUTE("a - b", x, log_sum_exp(importer, x, 1U << last))
                         : x;

    if (rank_of(importer, target) == shape.rank) {
        const int terms = COMPUTE("-a * b * (c * d + e)", logs, weight,
                                  move_axis(importer, target, last > 0, -1), shares[0], shares[1]);

        return reduced(importer, squeezed(importer, sum_over(importer, terms, 1U << last), last),
                       0);
    }

    const int counts = counted(importer, target, ignored);
    const int class = COMPUTE("a * b", target, counts);
    const int weights = COMPUTE("a * b", take(importer, weight, 0, class), counts);
    int losses = squeezed(
        importer, gather_along(importer, logs, last, unsqueezed(importer, class, -1)), last);

    losses = COMPUTE("where(d, -a * b * c, 0)", losses, weights, shares[0], counts);
    if (smoothing > 0)
        losses =
            COMPUTE("a - b * c * d", losses,
                    squeezed(importer,
                             sum_over(importer, COMPUTE("a * b", logs, weight), 1U << last), last),
                    counts, shares[1]);
    losses = reduced(importer, losses, weights);
    if (is_plain_cross_entropy(importer, target)) {
        importer->token_loss->loss = losses;
        importer->token_loss->logits = move_axis(importer, input_of(importer), last > 0, -1);
    }
    return losses;
}

const struct rule loss_rules[] = {
    {"mse_loss|l1_loss|huber_loss|smooth_l1_loss|binary_cross_entropy|"
     "binary_cross_entropy_with_logits|soft_margin_loss|kl_div",
     by_element},
    {"cross_entropy_loss|nll_loss|nll_loss2d|nll_loss_nd", by_class},
    {0},
};
