#include "config/document.h"

#include "base/text.h"
#include "config/config.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

static const char *first_line(const char *text)
{
    return text + (text_starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
}

/* After the last line, the text's end. */
static const char *next_line(const char *line)
{
    line += strcspn(line, "\r\n");
    line += *line == '\r';
    return line + (*line == '\n');
}

/* The line with that number, counted from 0. */
static const char *find_line(const char *text, size_t number)
{
    const char *line = first_line(text);

    for (; number > 0; number--)
        line = next_line(line);
    return line;
}

/* To YAML such a space is a letter, so that its own complaint would be about something else. One
 * within a value, a quotation or a comment is left alone. */
static int check_spaces(const char *name, const char *text, struct error *error)
{
    size_t number = 1;

    for (const char *line = first_line(text); *line; line = next_line(line), number++) {
        if (text_starts_with(line + strspn(line, " -"), NO_BREAK_SPACE) ||
            memmem(line, strcspn(line, "\r\n#\"'"), ":" NO_BREAK_SPACE, strlen(":" NO_BREAK_SPACE)))
            return error_input(error,
                               "%s:%zu: a no-break space, as text pasted from a web page often "
                               "has; retype the line's spaces",
                               name, number);
    }
    return 0;
}

static int refuse_syntax(const yaml_parser_t *parser, const char *name, const char *text,
                         struct error *error)
{
    if (parser->error == YAML_MEMORY_ERROR)
        return error_failure(error, "%s: out of memory", name);
    if (parser->error == YAML_READER_ERROR)
        return error_input(error, "%s: not YAML text (%s at byte %zu); save it as UTF-8", name,
                           parser->problem, parser->problem_offset);

    const char *line = find_line(text, parser->problem_mark.line);
    error_describe(error, STINT_BAD_INPUT, "%s:%zu: not valid YAML: %s", name,
                   parser->problem_mark.line + 1, parser->problem);
    if (parser->context)
        error_append(error, " %s from line %zu", parser->context, parser->context_mark.line + 1);
    if (line[strspn(line, " -")] == '\t')
        error_append(error, "; indent with spaces, not tabs");
    else if (text_starts_with(line + strspn(line, " "), "```"))
        error_append(error, "; remove the lines of ```, which are Markdown's code fence");
    else if (memmem(line, strcspn(line, "\r\n#"), NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)))
        error_append(error, "; the line holds a no-break space: retype its spaces");
    else if (memmem(line, strcspn(line, "\r\n#"), "${", 2))
        error_append(error, "; within braces or brackets, put a ${...} in quotes");
    else
        error_append(error, "; check the indentation, brackets and colons there");
    return -1;
}

/* Goes through the events once, because libyaml takes quadratic time to load deep nesting. */
static int check_structure(yaml_parser_t *parser, const char *name, const char *text,
                           struct error *error)
{
    int depth = 0;
    int documents = 0;

    for (;;) {
        yaml_event_t event;

        if (!yaml_parser_parse(parser, &event))
            return refuse_syntax(parser, name, text, error);

        const yaml_event_type_t type = event.type;
        const size_t line = event.start_mark.line + 1;
        yaml_event_delete(&event);

        if (type == YAML_STREAM_END_EVENT)
            return 0;
        documents += type == YAML_DOCUMENT_START_EVENT;
        depth += type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
        depth -= type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT;

        if (depth > CONFIG_MAX_DEPTH)
            return error_input(error, "%s:%zu: nested deeper than the limit of %d levels", name,
                               line, CONFIG_MAX_DEPTH);
        if (documents > 1 && depth > 0)
            return error_input(error, "%s:%zu: a second YAML document; remove the '---' before it",
                               name, line);
    }
}

int config_document_parse(yaml_document_t *document, const char *name, const char *text,
                          size_t size, struct error *error)
{
    int result = check_spaces(name, text, error);

    for (int pass = 0; pass < 2 && result == 0; pass++) {
        yaml_parser_t parser;

        if (!yaml_parser_initialize(&parser))
            return error_failure(error, "%s: out of memory", name);
        yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);

        if (pass == 0)
            result = check_structure(&parser, name, text, error);
        else if (!yaml_parser_load(&parser, document))
            result = refuse_syntax(&parser, name, text, error);
        yaml_parser_delete(&parser);
    }
    return result;
}
