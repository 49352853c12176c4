#include "graph/ops/formula.h"

#include "graph/functions.h"
#include "graph/ops/generic.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The texts are stint's own, so they are well formed. */
struct parser {
    struct graph *graph;
    const char *at;
    const int *values;
};

static bool take(struct parser *parser, char symbol)
{
    parser->at += strspn(parser->at, " ");
    if (*parser->at != symbol)
        return false;
    parser->at++;
    return true;
}

static bool is_scalar(const struct graph *graph, int value, double number)
{
    return graph_is_constant(graph, value) && graph_shape(graph, value).rank == 0 &&
           graph_constant(graph, value) == number;
}

static int parse(struct parser *parser, int level);

static int parse_call(struct parser *parser, const char *name, size_t length)
{
    int values[3] = {0};
    char copy[32];
    int count = 0;

    snprintf(copy, sizeof copy, "%.*s", (int)length, name);
    do
        values[count++] = parse(parser, 0);
    while (count < 3 && take(parser, ','));
    take(parser, ')');
    if (length == 0)
        return values[0];
    return graph_map(parser->graph, function_named(copy), values[0], values[1], values[2]);
}

static int parse_operand(struct parser *parser)
{
    struct graph *graph = parser->graph;

    if (take(parser, '-'))
        return graph_map(graph, FUNCTION_NEG, parse_operand(parser), 0, 0);
    if (take(parser, '('))
        return parse_call(parser, "", 0);

    const char *start = parser->at;
    if (isdigit((unsigned char)*start))
        return graph_scalar(graph, strtod(start, (char **)&parser->at));

    const size_t length = strspn(start, "abcdefghijklmnopqrstuvwxyz_0123456789");
    parser->at += length;
    if (take(parser, '('))
        return parse_call(parser, start, length);

    const int value = parser->values[*start - 'a'];
    return value ? value : graph_fail(graph, "a tensor that it needs is missing or empty");
}

/* Each level binds more tightly than the one before. */
static int parse(struct parser *parser, int level)
{
    static const char *const symbols[] = {"<>", "+-", "*/"};
    static const enum function functions[][2] = {
        {FUNCTION_LESS, FUNCTION_LESS}, {FUNCTION_ADD, FUNCTION_SUB}, {FUNCTION_MUL, FUNCTION_DIV}};
    struct graph *graph = parser->graph;

    if (level == COUNT_OF(symbols))
        return parse_operand(parser);

    for (int left = parse(parser, level + 1);;) {
        const int which = take(parser, symbols[level][0])   ? 0
                          : take(parser, symbols[level][1]) ? 1
                                                            : NONE;

        if (which == NONE)
            return left;

        const int right = parse(parser, level + 1);
        if (level == 0 && which == 1)
            left = graph_map(graph, FUNCTION_LESS, right, left, 0);
        else if (level == 0 || !is_scalar(graph, right, level - 1))
            left = graph_map(graph, functions[level][which], left, right, 0);
    }
}

int graph_formula(struct graph *graph, const char *text, const int *values)
{
    return parse(&(struct parser){graph, text, values}, 0);
}

int graph_count_up(struct graph *graph, int64_t count, int rank)
{
    const struct shape shape = {rank, {count, 1, 1, 1, 1, 1, 1, 1}};

    return graph_reshape(
        graph, FORMULA("a - 1", graph_cumsum(graph, graph_fill(graph, 1, SHAPE(count)), 0)), shape);
}

int graph_widen(struct graph *graph, int value)
{
    const struct order order = graph_order(graph, value);

    if (graph_element(graph, value) == ELEMENT_F32)
        return value;
    return graph_permute(graph, graph_copy(graph, graph_beneath(graph, value, order), ELEMENT_F32),
                         order);
}

int graph_safe_root(struct graph *graph, int value)
{
    return FORMULA("where(b, 0, sqrt(where(b, 1, a)))", value, FORMULA("equal(a, 0)", value));
}
