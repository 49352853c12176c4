#include "model/weighted_loss.h"

#include "graph/ops/formula.h"

enum {
    MANY_CLASSES = 16 /* with fewer, a row of them fills no vector, so the places are put last */
};

#define DICE_SMOOTHING 1e-5 /* MONAI's */

/* A target of zeros comes back from being standardised with an error below this share of the mean.
 */
#define ROUNDING 1e-6

/* Values with three axes: the samples, and then the classes and the places in either order. */
struct class_terms {
    int class_axis;
    int place_axis;
    int counted; /* 1 at each place that counts */
    int hot;     /* 1 at each place's class */
    int counts;  /* of each class in each sample */
    int logs;    /* of the probabilities */
};

static int sum_along(struct graph *graph, int value, int axis)
{
    return graph_reduce(graph, value, 1U << axis, REDUCE_SUM);
}

static int sum_by_sample(struct graph *graph, int value)
{
    return graph_reshape(graph, graph_reduce(graph, value, ~1U, REDUCE_SUM),
                         SHAPE(graph_shape(graph, value).extents[0]));
}

/* A vector, or a row for each sample, along one of three axes. */
static int laid_along(struct graph *graph, int value, int64_t samples, int axis)
{
    struct shape shape = SHAPE(samples, 1, 1);

    shape.extents[axis] = graph_count(graph, value) / samples;
    return graph_reshape(graph, value, shape);
}

/* `logits` are [N, places, classes]. */
static struct class_terms class_terms(struct graph *graph, int logits, int target)
{
    const struct shape shape = graph_shape(graph, logits);
    const bool few = shape.extents[2] < MANY_CLASSES;
    struct class_terms terms = {few ? 1 : 2, few ? 2 : 1};
    const int x = few ? graph_copy(graph, graph_permute(graph, logits, ORDER(0, 2, 1)), ELEMENT_F32)
                      : graph_widen(graph, logits);
    const int labels = laid_along(graph, target, shape.extents[0], terms.place_axis);
    const int classes =
        laid_along(graph, graph_count_up(graph, shape.extents[2], 1), 1, terms.class_axis);
    const int largest =
        FORMULA("detach(a)", graph_reduce(graph, x, 1U << terms.class_axis, REDUCE_MAX));
    const int shifted = FORMULA("a - b", x, largest);

    terms.counted = FORMULA("unequal(a, b)", labels, graph_scalar(graph, TARGET_IGNORED));
    terms.hot = FORMULA("equal(a, b)", labels, classes);
    terms.counts = sum_along(graph, terms.hot, terms.place_axis);
    terms.logs = FORMULA("a - log(b)", shifted,
                         sum_along(graph, FORMULA("exp(a)", shifted), terms.class_axis));
    return terms;
}

/* Of each sample: 1 minus the mean soft Dice of all classes but the background. */
static int dice_loss(struct graph *graph, const struct class_terms *terms, bool lacks_background)
{
    const int64_t classes = graph_shape(graph, terms->counts).extents[terms->class_axis];
    const int64_t foreground = lacks_background ? classes : MAX_OF(classes - 1, 1);
    const int predicted = FORMULA("exp(a) * b", terms->logs, terms->counted);
    const int shared = sum_along(graph, FORMULA("a * b", predicted, terms->hot), terms->place_axis);
    const int dice =
        FORMULA("(2 * a + d) / (b + c + d)", shared, sum_along(graph, predicted, terms->place_axis),
                terms->counts, graph_scalar(graph, DICE_SMOOTHING));
    const int kept = graph_narrow(graph, dice, terms->class_axis, classes - foreground, foreground);

    return FORMULA("1 - a / b", sum_by_sample(graph, kept),
                   graph_scalar(graph, (double)foreground));
}

static struct weighted_loss of_classes(struct graph *graph, int logits, int target,
                                       bool lacks_background, const struct loss_settings *settings)
{
    const struct shape shape = graph_shape(graph, logits);
    const struct class_terms terms = class_terms(graph, logits, target);
    const int places = graph_scalar(graph, (double)shape.extents[1]);
    int class_weights = graph_scalar(graph, 1);
    int shares = terms.hot;

    if (settings->weighs_classes)
        class_weights = laid_along(graph,
                                   graph_load(graph, floats_at(SPACE_CLASS_WEIGHTS, 0), ELEMENT_F32,
                                              SHAPE(shape.extents[2])),
                                   1, terms.class_axis);
    if (settings->smoothing > 0)
        shares = FORMULA("a * b + c * d", terms.hot, graph_scalar(graph, 1 - settings->smoothing),
                         terms.counted,
                         graph_scalar(graph, settings->smoothing / (double)shape.extents[2]));

    const int by_class = sum_along(graph, FORMULA("a * b", terms.logs, shares), terms.place_axis);
    struct weighted_loss loss = {
        sum_by_sample(graph, FORMULA("-a * b / c", by_class, class_weights, places)),
        sum_by_sample(graph, FORMULA("a * b / c", terms.counts, class_weights, places))};

    if (settings->adds_dice)
        loss.losses = FORMULA("a + b * c", loss.losses, loss.weights,
                              dice_loss(graph, &terms, lacks_background));
    return loss;
}

/* `miss` is 0 wherever `known` is. */
static struct weighted_loss of_values(struct graph *graph, int miss, int known,
                                      const struct loss_settings *settings)
{
    static const char *const costs[] = {
        [LOSS_MSE] = "a * a",
        [LOSS_L1] = "abs(a)",
        [LOSS_HUBER] = "where(abs(a) < b, a * a / 2, b * (abs(a) - b / 2))",
    };
    const struct shape shape = graph_shape(graph, miss);
    const int count = graph_scalar(graph, (double)shape_span(&shape, 1, shape.rank));
    const int cost = FORMULA(costs[settings->kind], miss, graph_scalar(graph, settings->delta));

    return (struct weighted_loss){FORMULA("a / b", sum_by_sample(graph, cost), count),
                                  FORMULA("a / b", sum_by_sample(graph, known), count)};
}

static int squared_norms(struct graph *graph, int value)
{
    return sum_by_sample(graph, FORMULA("a * a", value));
}

/* In the targets' own units. A sample whose target has no norm does not count. */
static struct weighted_loss relative(const struct model *model, struct graph *graph, int miss,
                                     int known, int target)
{
    const int64_t outputs = model->form.outputs;
    const int units = graph_load(graph, floats_at(SPACE_STATE, model->target_units), ELEMENT_F32,
                                 SHAPE(2, outputs));
    const int factors = graph_narrow(graph, units, 0, 0, 1);
    const int terms = graph_narrow(graph, units, 0, 1, 1);
    const int whole =
        squared_norms(graph, FORMULA("where(a, b * c + d, 0)", known, target, factors, terms));
    const int noise =
        squared_norms(graph, FORMULA("a * b * c", known, terms, graph_scalar(graph, ROUNDING)));
    const int counts = FORMULA("a > b", whole, noise);
    const int missed =
        graph_safe_root(graph, squared_norms(graph, FORMULA("a * b", miss, factors)));

    return (struct weighted_loss){FORMULA("a * where(b, rsqrt(c), 0)", missed, counts, whole),
                                  counts};
}

struct weighted_loss weighted_loss(const struct model *model, struct graph *graph,
                                   const struct model_ends *ends,
                                   const struct loss_settings *settings)
{
    const struct sample_shape *form = &model->form;
    const struct shape shape =
        SHAPE(ends->samples, field_places(&form->fields[FIELD_TARGET]), form->outputs);
    const int outputs = graph_reshape(graph, ends->outputs, shape);

    if (graph->failed)
        return (struct weighted_loss){0};
    if (form->target == TARGET_CLASS)
        return of_classes(graph, outputs, ends->target, form->lacks_background, settings);

    const int target = graph_reshape(graph, ends->target, shape);
    const int known = FORMULA("equal(a, a)", target);
    const int miss = FORMULA("where(a, b - c, 0)", known, graph_widen(graph, outputs), target);

    return settings->is_relative ? relative(model, graph, miss, known, target)
                                 : of_values(graph, miss, known, settings);
}
