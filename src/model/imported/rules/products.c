/* Linear layers, matrix products, einsum and attention. */
#include "graph/ops/language.h"
#include "model/imported/rules/blocks.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

static int linear_layer(struct importer *importer)
{
    return linear(importer, input_of(importer), value_argument(importer, "weight"),
                  value_argument(importer, "bias"));
}

static int multiplied(struct importer *importer, int left, int right)
{
    const int ranks[] = {shape_with_rank(importer, left, 1, MAX_RANK).rank,
                         shape_with_rank(importer, right, 1, MAX_RANK).rank};

    if (ranks[1] == 1)
        return squeezed(importer, multiplied(importer, left, unsqueezed(importer, right, 1)), -1);

    /* Rotary angles are such a product, and a matrix product would round the positions. */
    if (importer->is_language_model && ranks[0] > 1 &&
        shape_of(importer, left).extents[ranks[0] - 1] == 1 &&
        shape_of(importer, right).extents[ranks[1] - 2] == 1)
        return COMPUTE("a * b", left, right);
    if (ranks[1] == 2)
        return linear(importer, left, move_axis(importer, right, 0, 1), 0);
    if (ranks[0] == 1)
        return squeezed(importer,
                        graph_matmul(importer->graph, unsqueezed(importer, left, 0), right), -2);
    return graph_matmul(importer->graph, left, right);
}

static int matmul(struct importer *importer)
{
    return multiplied(importer, input_of(importer),
                      value_argument(importer, "other|mat2|vec|tensor"));
}

static int add_matmul(struct importer *importer)
{
    const double beta = number_argument(importer, "beta", 1);
    const int product = multiplied(importer, value_argument(importer, "mat1|batch1|mat"),
                                   value_argument(importer, "mat2|batch2|vec"));

    return COMPUTE(beta == 0 ? "a * b" : "a * b + c * d", product,
                   NUMBER(number_argument(importer, "alpha", 1)), input_of(importer), NUMBER(beta));
}

static int outer(struct importer *importer)
{
    return COMPUTE("a * b", unsqueezed(importer, input_of(importer), 1),
                   value_argument(importer, "vec2"));
}

/* A tensor with a letter for each axis. Those of an ellipsis are digits, of which 0 is the last. */
struct term {
    int value;
    char letters[2 * MAX_RANK + 1];
};

static void spell(struct importer *importer, const char *text, size_t length, int dots,
                  char *letters)
{
    int count = 0;

    for (size_t i = 0; i < length; i++) {
        const bool ellipsis = strncmp(text + i, "...", 3) == 0;

        if (count + (ellipsis ? dots : 1) > MAX_RANK || dots < 0)
            import_refuse(importer, "an equation that does not fit its tensors");
        for (int digit = dots - 1; ellipsis && digit >= 0; digit--)
            letters[count++] = (char)('0' + digit);
        if (isalpha((unsigned char)text[i]))
            letters[count++] = text[i];
        i += ellipsis ? 2 : 0;
    }
    letters[count] = '\0';
    for (int i = 0; i < count; i++) {
        if (strchr(letters + i + 1, letters[i]))
            import_refuse(importer, "a letter twice in one term; use torch.diagonal");
    }
}

/* With the axes that `wanted` lists, in that order. It is summed over any others, and those that it
 * lacks have an extent of 1. */
static int arranged(struct importer *importer, struct term term, const char *wanted)
{
    const int rank = (int)strlen(term.letters);
    const struct shape own = shape_with_rank(importer, term.value, rank, rank);
    struct shape shape = {0};
    struct order order = {0};
    unsigned others = axes_from(0, rank);
    int placed = 0;

    for (; *wanted; wanted++) {
        const char *found = strchr(term.letters, *wanted);

        shape = shape_insert(importer, shape, shape.rank,
                             found ? own.extents[found - term.letters] : 1);
        if (found) {
            order.axes[placed++] = found - term.letters;
            others &= ~(1U << (found - term.letters));
        }
    }
    for (int axis = 0; axis < rank; axis++) {
        if (others >> axis & 1)
            order.axes[placed++] = axis;
    }
    return graph_reshape(
        importer->graph,
        graph_permute(importer->graph, sum_over(importer, term.value, others), order), shape);
}

/* One matrix product. `needed` has the letters that later terms or the result have. */
static struct term contracted(struct importer *importer, const struct term pair[2],
                              const bool *needed)
{
    enum {
        BATCH,
        ROWS,
        COLUMNS,
        SUMMED,
        GROUPS
    };
    char groups[GROUPS][MAX_RANK + 1] = {""};
    struct term result = {0};
    struct shape extents[GROUPS] = {0};
    int factors[2];

    for (int side = 0; side < 2; side++) {
        for (int axis = 0; pair[side].letters[axis]; axis++) {
            const char letter = pair[side].letters[axis];
            const char *other = strchr(pair[1 - side].letters, letter);
            const int group = other ? (needed[(int)letter] ? BATCH : SUMMED) : ROWS + side;
            struct shape *shape = &extents[group];

            if (other ? side == 1 : !needed[(int)letter])
                continue;
            groups[group][shape->rank] = letter;
            shape->extents[shape->rank++] = MAX_OF(
                shape_of(importer, pair[side].value).extents[axis],
                other ? shape_of(importer, pair[1].value).extents[other - pair[1].letters] : 1);
        }
    }

    struct shape shape = {0};
    for (int side = 0; side < 3; side++) {
        static const int layouts[3][3] = {
            {BATCH, ROWS, SUMMED}, {BATCH, SUMMED, COLUMNS}, {BATCH, ROWS, COLUMNS}};
        const int *layout = layouts[side];

        shape.rank = 0;
        for (int i = 0; i < 3; i++) {
            for (int axis = 0; axis < extents[layout[i]].rank; axis++) {
                result.letters[shape.rank] = groups[layout[i]][axis];
                shape = shape_insert(importer, shape, shape.rank, extents[layout[i]].extents[axis]);
            }
        }
        result.letters[shape.rank] = '\0';
        if (side < 2)
            factors[side] = graph_reshape(
                importer->graph,
                graph_broadcast(importer->graph, arranged(importer, pair[side], result.letters),
                                shape),
                SHAPE(shape_count(&extents[BATCH]), shape_count(&extents[layout[1]]),
                      shape_count(&extents[layout[2]])));
    }
    result.value = extents[SUMMED].rank == 0 ? COMPUTE("a * b", factors[0], factors[1])
                                             : multiplied(importer, factors[0], factors[1]);
    result.value = graph_reshape(importer->graph, result.value, shape);
    return result;
}

/* From left to right. */
static int einsum_of(struct importer *importer, const char *equation, const int *values, int count)
{
    const char *arrow = strstr(equation, "->");
    struct term terms[MAX_RANK];
    int uses[128] = {0};
    char wanted[2 * MAX_RANK + 1] = "";
    int dots = 0;

    for (int i = 0; i < count; i++) {
        const size_t length = strcspn(equation, ",-");
        int unnamed = rank_of(importer, terms[i].value = values[i]);

        for (size_t j = 0; j < length; j++)
            unnamed -= isalpha((unsigned char)equation[j]) != 0;
        spell(importer, equation, length, unnamed, terms[i].letters);
        shape_with_rank(importer, values[i], (int)strlen(terms[i].letters),
                        (int)strlen(terms[i].letters));
        for (const char *letter = terms[i].letters; *letter; letter++)
            uses[(int)*letter]++;
        dots = MAX_OF(dots, unnamed);
        equation += length + (equation[length] == ',');
    }

    char implied[128] = "...";
    for (int letter = 'A', length = 3; letter <= 'z'; letter++) {
        if (uses[letter] == 1)
            implied[length++] = (char)letter;
    }
    const char *output = arrow ? arrow + 2 : implied;
    spell(importer, output, strlen(output), dots, wanted);

    for (int i = 1; i < count; i++) {
        bool needed[128];

        for (int letter = 1; letter < 128; letter++) {
            needed[letter] = strchr(wanted, letter);
            for (int later = i + 1; later < count; later++)
                needed[letter] |= strchr(terms[later].letters, letter) != NULL;
        }
        terms[i] = contracted(importer, terms + i - 1, needed);
    }
    return arranged(importer, terms[count - 1], wanted);
}

static int einsum(struct importer *importer)
{
    const json_t *items = argument(importer, "tensors");
    const size_t count = json_array_size(items);
    int values[MAX_RANK];

    if (count < 1 || count > MAX_RANK)
        import_refuse(importer, "more than the limit of %d tensors, or none", MAX_RANK);
    for (size_t i = 0; i < count; i++)
        values[i] = value_in(importer, json_array_get(items, i));
    argument(importer, "path");

    const int y = einsum_of(importer, text_argument(importer, "equation", ""), values, (int)count);
    if (count > 1 || rank_of(importer, y) < rank_of(importer, values[0]))
        return y;
    bind_variable(importer, 0,
                  variable_copying(importer, y, variable_in(importer, json_array_get(items, 0))));
    return 0;
}

static int bilinear(struct importer *importer)
{
    const int values[] = {input_of(importer), value_argument(importer, "weight"),
                          value_argument(importer, "input2")};
    const int bias = value_argument(importer, "bias");

    return COMPUTE("a + b", einsum_of(importer, "...i,oij,...j->...o", values, 3),
                   bias ? bias : NUMBER(0));
}

/* Queries, keys and values of [N, heads, T, D] as the tuned kernel takes them. They usually are
 * views of one such tensor. */
static int packed(struct importer *importer, const int parts[3])
{
    struct graph *graph = importer->graph;
    const struct shape shape = shape_of(importer, parts[0]);
    const int64_t *extents = shape.extents;
    const int64_t width = extents[1] * extents[3];
    const int64_t strides[] = {extents[2] * 3 * width, extents[3], 3 * width, 1};
    const int base = graph->values[parts[0]].base;
    bool in_place =
        graph_count(graph, base) == 3 * shape_count(&shape) && !graph_is_constant(graph, base);
    int rows[3];

    for (int i = 0; i < 3; i++) {
        const struct value part = graph->values[parts[i]];

        in_place &= part.base == base && part.start == i * width;
        for (int axis = 0; axis < 4; axis++)
            in_place &= extents[axis] == 1 || part.view.strides[axis] == strides[axis];
        rows[i] = graph_alias(graph, move_axis(importer, parts[i], 1, 2),
                              SHAPE(extents[0], extents[2], extents[1], extents[3]));
    }
    return graph_reshape(graph, in_place ? base : graph_concatenate(graph, rows, 3, 2),
                         SHAPE(extents[0], extents[2], 3 * width));
}

/* For grouped queries: each head of keys or values, as often as it has heads of queries. */
static int with_heads(struct importer *importer, int value, int64_t heads)
{
    const struct shape shape = shape_with_rank(importer, value, 3, MAX_RANK);

    return take(importer, value, shape.rank - 3,
                COMPUTE("floor(a / b)", count_up(importer, heads, 1),
                        NUMBER((double)heads / shape.extents[shape.rank - 3])));
}

/* Whether queries, keys and values of [N, heads, T, D] suit the tiled kernel. */
static bool can_be_tiled(struct importer *importer, const int parts[3], bool grouped)
{
    const struct shape keys = shape_of(importer, parts[1]);
    struct shape queries = shape_of(importer, parts[0]);

    if (queries.rank != 4 || keys.rank != 4)
        return false;
    if (grouped && queries.extents[1] % keys.extents[1] == 0)
        queries.extents[1] = keys.extents[1];
    return shape_equal(queries, keys) && shape_equal(keys, shape_of(importer, parts[2]));
}

static int tiled(struct importer *importer, const int parts[3], double scale, double p)
{
    struct causal_attention attention = {
        .scale = (float)scale, .dropout = (float)p, .stream = p > 0 ? importer->streams++ : 0};

    attention.queries = move_axis(importer, parts[0], 1, 2);
    attention.keys = move_axis(importer, parts[1], 1, 2);
    attention.values = move_axis(importer, parts[2], 1, 2);
    return move_axis(importer, graph_causal_attention(importer->graph, attention), 2, 1);
}

static int attention(struct importer *importer)
{
    struct graph *graph = importer->graph;
    int parts[] = {input_of(importer), value_argument(importer, "key"),
                   value_argument(importer, "value")};
    const struct shape shape = shape_with_rank(importer, parts[0], 2, MAX_RANK);
    const double usual = 1 / sqrt((double)shape.extents[shape.rank - 1]);
    const double scale = number_argument(importer, "scale", usual);
    const double given_p = number_argument(importer, "dropout_p", 0);
    const double p = importer->derives || importer->derandomizes ? 0 : given_p;
    const bool causal = number_argument(importer, "is_causal", 0) != 0;
    const json_t *mask = argument(importer, "attn_mask");
    const bool grouped = number_argument(importer, "enable_gqa", 0) != 0;
    const bool drops_plainly = p == 0 || (importer->training && p > 0 && p < 0.999);

    if (importer->is_language_model && causal && !mask && drops_plainly &&
        can_be_tiled(importer, parts, grouped))
        return tiled(importer, parts, scale, p);
    for (int i = 1; grouped && i < 3; i++)
        parts[i] = with_heads(importer, parts[i], shape.extents[axis_of(importer, -3, shape.rank)]);

    if (shape.rank == 4 && !mask && !causal && p == 0 &&
        shape_equal(shape, shape_of(importer, parts[1])) &&
        shape_equal(shape, shape_of(importer, parts[2]))) {
        const int64_t *extents = shape.extents;

        parts[0] =
            COMPUTE("a * b", parts[0], NUMBER(fabs(scale / usual - 1) < 1e-9 ? 1 : scale / usual));
        const int y = graph_add(graph, &(struct node){&attention_operation,
                                                      .at[ROLE_X] = packed(importer, parts),
                                                      .heads = (int)extents[1]});
        return move_axis(
            importer,
            graph_reshape(graph, y, SHAPE(extents[0], extents[2], extents[1], extents[3])), 2, 1);
    }

    int scores =
        COMPUTE("a * b", multiplied(importer, parts[0], move_axis(importer, parts[1], -1, -2)),
                NUMBER(scale));
    const struct shape square = shape_with_rank(importer, scores, 2, MAX_RANK);
    if (causal)
        scores = COMPUTE("where(c > b, d, a)", scores,
                         count_up(importer, square.extents[square.rank - 2], 2),
                         count_up(importer, square.extents[square.rank - 1], 1), NUMBER(-INFINITY));
    if (mask)
        scores = COMPUTE(dtype_is_real(dtype_of(importer, variable_in(importer, mask)))
                             ? "a + b"
                             : "where(b, a, c)",
                         scores, value_in(importer, mask), NUMBER(-INFINITY));
    return multiplied(importer, dropout(importer, graph_softmax(graph, scores, true), p), parts[2]);
}

const struct rule product_rules[] = {
    {"linear", linear_layer},
    {"matmul|mm|bmm|mv|dot|vdot", matmul},
    {"addmm|baddbmm|addmv", add_matmul},
    {"outer", outer},
    {"einsum", einsum},
    {"bilinear", bilinear},
    {"scaled_dot_product_attention", attention},
    {0},
};
